"""The page of scores and images."""

import contextlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mean_teacher_tf.data.problems import Problem
from mean_teacher_tf.reporting import html
from mean_teacher_tf.reporting.content import Page
from mean_teacher_tf.tasks.classification import Classification
from mean_teacher_tf.tasks.classification.metrics import ClassScores
from mean_teacher_tf.tasks.interface import SuspectLabel
from mean_teacher_tf.workflows import report
from tests.browser import Browser
from tests.helpers import photo


def test_a_thousand_classes_stay_one_small_file_of_text_and_images():
    random, path = np.random.default_rng(0), "<b>.png"
    noise = Image.fromarray(random.integers(0, 256, (127, 127, 3), np.uint8))  # it packs badly
    noise.resize((400, 400), Image.Resampling.NEAREST).save(path)
    classes = [f"<b>{i}" for i in range(1000)]
    probabilities = np.eye(1000, dtype=np.float32)[np.arange(2000) % 40]
    reporter = Classification(classes).reporter
    sections = [
        *reporter.sections(ClassScores(probabilities, np.arange(2000) % 200, names=[path] * 2000)),
        report.suspects([SuspectLabel(path, classes[0], classes[1], 0.9)] * 500),
        report.unlabeled(reporter, [path] * 2000, probabilities),
        report.unfamiliar(["gone.png", *[path] * 500]),
        report.problems([Problem(path, "skipped", "<b>")] * 100_000),
    ]
    html.write(Path("report.html"), Page("Title", ["<b>"], sections))
    page = Path("report.html").read_text()
    assert len(page) < 10_000_000 and "<b>" not in page
    assert page.count("<h2>") == 7 and page.count("data:image/jpeg") == 48 + 32 + 320 + 31
    assert "labelled &lt;b&gt;40, predicted &lt;b&gt;0 <small>the first 4 of 10" in page
    assert "the first 32 of 500" in page and "12 of 160 confusions" in page


def test_recall_is_that_of_the_counts_beside_it():
    scores = ClassScores(
        np.eye(2)[[0, 0, 0, 1, 1]], np.array([0, 0, 0, 0, 1]), duplicates=[7, 7, 7, 8, 9]
    )
    section = Classification(["a", "b"]).reporter._by_class(scores)
    assert section.table.rows[0] == ["a", "4", "75.0%", "100.0%", "3", "1"]
    assert scores.error == 1 / 3 and "near-duplicates count as one" in section.hint


def test_uneven_classes_are_not_called_even():
    def meaning(*sizes):
        labels = np.repeat(range(len(sizes)), sizes)
        return ClassScores(np.eye(len(sizes))[labels], labels).interpretation(is_random=False)

    assert "about evenly" in meaning(40, 45, 50)
    assert "about evenly" not in meaning(14, 45, 50, 65) + meaning(9, 0)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs Chromium's driver")
def test_it_keeps_every_column_on_paper_and_on_a_phone_and_enlarges_a_picture():
    Path("a/b").mkdir(parents=True)
    paths = [str(photo(Path(name), "red", 0).absolute()) for name in ("a/b/x.png", "a/y.png")]
    classes = [f"a rather long name {i}" for i in range(30)]
    scores = ClassScores(np.eye(30)[np.arange(60) % 29], np.arange(60) % 30, names=paths * 30)
    html.write(Path("report.html"), Page("", (), Classification(classes).reporter.sections(scores)))
    browser = Browser()
    with contextlib.closing(browser):
        driver = browser.driver
        driver.get(Path("report.html").absolute().as_uri())
        assert set(browser.values("figcaption small")) == {"b/x.png", "y.png"}
        driver.find_element("css selector", "img").click()
        assert browser.values("img", "width")[:2] == [560, 112]
        for medium, width in (("screen", 360), ("print", 688)):  # A4 between its margins
            size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
            driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
            driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": medium})
            assert browser.values("html", "scrollWidth")[0] <= width
