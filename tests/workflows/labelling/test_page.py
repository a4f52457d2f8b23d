"""From no labels to a trained model, in Chromium and by keyboard alone."""

import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from selenium.webdriver import Keys

from tests.browser import Browser
from tests.helpers import class_folders, importing_the_checkout, read_csv, tagged_table

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs Chromium's driver"),
]
NAMES = {"red": "<i>red", "green": "green", "blue": "blue"}


@contextmanager
def labelling(*flags):
    command = [sys.executable, "-m", "mean_teacher_tf", "label", "--output=labels.csv", *flags]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=importing_the_checkout()
    ) as process:
        address = next(line for line in process.stdout if line.startswith("http://127.0.0.1:"))
        browser = Browser()
        try:
            browser.driver.get(address)
            yield browser, process
        finally:
            browser.driver.quit()
            process.kill()


def labels():
    return {row["path"].removeprefix("photos/"): row["label"] for row in read_csv("labels.csv")}


def test_from_no_labels_to_a_trained_model(backbone):
    class_folders("photos", 20)
    Path("backbone").mkdir()  # empty, so that the model fails at first
    flags = "--images=photos", "--backbone=backbone", "--image_size=16"
    with labelling(*flags) as (page, process):
        keys = {}

        def answer():
            name = page.current()
            colour = name.partition("/")[0]
            if colour in keys:
                page.press(keys[colour])
            else:
                keys[colour] = str(len(keys) + 1)
                page.press("n", NAMES[colour], Keys.ENTER)
            return name

        page.sees("Are those their classes?")
        first = answer()
        page.sees("✓", ".badge")
        assert labels()[first] == NAMES[first.partition("/")[0]]
        skipped = page.current()
        page.press(" ")
        page.until(lambda: page.values("#large img", "naturalWidth") == [40])
        page.press(" ", "s")
        page.sees("1 skipped")
        page.press("u")
        page.until(lambda: "skipped" not in page.text("header"))
        assert page.current() == skipped

        for _ in range(3):
            answer()
        last = page.current()
        page.press_at_once("s", "1")  # the second key comes before the next images do
        page.until(lambda: len(labels()) == 10)
        assert page.current() != last and labels()[last] == ""

        page.sees("The model has stopped")
        shutil.copytree(backbone, "backbone", dirs_exist_ok=True)
        page.driver.find_element("css selector", "#model button").send_keys(Keys.ENTER)
        page.until(lambda: "has stopped" not in page.text("#model"))
        for _ in range(5):
            answer()
        page.current()
        page.sees("Trained on 9 labels")
        # After two more batches, the model knows every class.
        for _ in range(2):
            for _ in page.values(".card"):
                answer()
            page.current()
            page.sees(f"Trained on {sum(map(bool, labels().values()))} labels")

        wrong = page.current()
        group = page.values("section:has([aria-current=true]) .card", "title")
        page.press(next(key for colour, key in keys.items() if colour not in wrong), Keys.ENTER)
        page.until(lambda: all(labels()[name] for name in group))
        assert len(group) > 1 and not page.values("main i, aside i")
        assert [labels()[name] == NAMES[name.partition("/")[0]] for name in group] == [
            name != wrong for name in group
        ]

        page.driver.refresh()
        page.sees(f"Trained on {sum(map(bool, labels().values()))} labels")
        assert "95% interval" in page.text("#model")
        assert "needs labels most" in page.text("#classes")
        page.press("v")
        page.sees("Doubtful labels")
        assert page.values("[aria-current=true]", "title") == [wrong]
        page.press("?")
        page.sees("Hiding the coloured parts", "#why")
        assert page.values("#why figcaption") == [NAMES[wrong.partition("/")[0]]] * 3
        assert page.values("#why .heatmap", "naturalWidth") == [16]
        page.press(" ")
        page.glance()
        page.press(keys[wrong.partition("/")[0]], "r", "<", Keys.TAB, "rot", Keys.ENTER)
        page.sees("rot", "#classes")
        for name, label in labels().items():
            assert label in ("", name.partition("/")[0].replace("red", "rot"))

        page.press("t", Keys.ENTER)
        page.sees("Ship the teacher")
        assert "train --dataset=./labels.csv --unlabeled=photos" in page.text("#command")
        assert not page.driver.get_log("browser")
        page.driver.get(page.values("#report", "href")[0])
        assert "Unlabelled images" in page.text()
        assert set(page.values("img", "naturalWidth")) == {40}

        page.driver.back()
        page.sees("rot", "#classes")
        process.terminate()
        assert process.wait(60) == 0
        page.sees("The server has stopped")


def test_tags_are_switched_on_and_off_and_saved_with_enter(backbone):
    tagged_table("truth.csv", 40, 40)
    flags = "--images=tagged", f"--backbone={backbone}", "--image_size=16", "--task=multilabel"
    with labelling(*flags) as (page, _):

        def saved():
            return {Path(row["path"]).name: row["tags"] for row in read_csv("labels.csv")}

        first = page.current()
        page.press("n", "red", Keys.ENTER, "n", "deep blue", Keys.ENTER)
        page.sees("red + deep blue", ".badge")
        assert saved()[first] == ""
        page.sees("deep blue", "#classes")  # the server deals the keys, and may be busy
        page.press("1", Keys.ENTER)
        second = page.current()
        page.press("-")
        third = page.current()
        page.press("2", "1", Keys.ENTER)
        page.sees("Trained on 3 labels")
        assert [saved()[name] for name in (first, second, third)] == [
            "deep blue;",
            "none",
            "deep blue;red",
        ]
        page.press("r", "d", Keys.TAB, "blue", Keys.ENTER)
        page.until(lambda: saved()[third] == "blue;red")
        assert "--task=multilabel" in page.values("#command", "textContent")[0]
        assert not page.driver.get_log("browser")
