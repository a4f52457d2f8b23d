"""What keys and clicks do off the page's plain path, in Chromium and with made-up guesses."""

import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select
from werkzeug.serving import make_server

from mean_teacher_tf.data.records import RANDOM, SUGGESTED
from mean_teacher_tf.workflows.labelling.annotations import Annotation
from mean_teacher_tf.workflows.labelling.suggestions import Suggestions
from tests.browser import Browser
from tests.helpers import class_folders
from tests.workflows.labelling.test_server import Page, labels

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs Chromium's driver"),
]
WAITING = "red1", "red2", "red3", "blue1", "blue2", "green1"


def path(name):
    return str(Path(f"photos/{name[:-1]}/{name}.png").absolute())


@pytest.fixture(scope="module")
def browser():
    made = Browser()
    yield made
    made.driver.quit()


@pytest.fixture
def start(browser):
    """Keys 1, 2 and 3 are red, blue and green. The groups have three, two and one images."""
    class_folders("photos", 10)
    servers = []

    def started(task="classification", **suggested):
        other_tab = Page(task)
        for colour in ("red", "blue", "green"):
            other_tab.session.adopt({path(f"{colour}0"): Annotation(colour)})
        other_tab.session.store.put({path(name): Annotation(picked=SUGGESTED) for name in WAITING})
        guesses = {path(name): (name[:-1], 0.9) for name in WAITING}
        other_tab.session.set_suggestions(Suggestions(3, guesses=guesses, **suggested))
        servers.append(make_server("127.0.0.1", 0, other_tab.app, threaded=True))
        threading.Thread(target=servers[0].serve_forever, daemon=True).start()
        browser.driver.get(f"http://127.0.0.1:{servers[0].port}/secret/")
        assert browser.current() == "red/red1.png"
        return other_tab

    yield started
    assert not browser.driver.get_log("browser")
    browser.driver.get("about:blank")
    servers[0].shutdown()


def saved(browser):
    """The new labels, once nothing is under way and any new images have been seen."""
    browser.until(lambda: "Saving" not in browser.text())
    browser.glance()
    return {name: label for name, label in labels().items() if not name.endswith("0")}


def test_enter_accepts_the_group_that_was_being_corrected(browser, start):
    start()
    browser.press(Keys.RIGHT, Keys.RIGHT, "2", Keys.ENTER)
    assert saved(browser) == {"red1": "red", "red2": "red", "red3": "blue"}
    browser.press("1", "1", Keys.ENTER)  # nothing is left of this group
    assert "green1" not in saved(browser)


def test_a_double_enter_or_click_acts_once(browser, start):
    start()
    browser.press_at_once("Enter", "Enter")
    assert len(saved(browser)) == 3
    browser.driver.execute_script(
        """for (const detail of [1, 2]) document.querySelector("#classes button").dispatchEvent(
            new MouseEvent("click", {detail, bubbles: true}))"""
    )
    assert len(saved(browser)) == 4


def test_a_view_is_loaded_once_though_a_poll_is_under_way(browser, start):
    start()
    script = """const [done] = arguments, plain = fetch, asked = [];
        window.fetch = (...given) => (asked.push(given[0]), plain(...given));
        import("./session.js").then(async ({ poll, show }) => {
            await Promise.all([poll(), show("review")]);
            done(asked);
        });"""
    assert browser.driver.execute_async_script(script).count("api/review") == 1


def test_the_enlarged_view_shows_the_guess_that_enter_saves(browser, start):
    start()
    browser.press(" ")
    browser.sees("guess: red", "#large")
    browser.press(Keys.ENTER)
    assert saved(browser) == {"red1": "red"}


def test_in_the_review_of_tags_enter_keeps_the_users_own(browser, start):
    start("multilabel", doubtful=[(path("red0"), "red", "blue")])
    browser.press("v")
    browser.sees("Doubtful labels")
    browser.glance()
    browser.press(Keys.ENTER)
    browser.sees("red, confirmed")
    assert labels()["red0"] == "red"


def test_a_draft_outlasts_views_and_renaming_and_overwrites_no_other_tab(browser, start):
    other_tab = start("multilabel")
    browser.press("2", "v")
    browser.sees("Nothing to review")
    browser.press("v", "v")
    browser.sees("red + blue")
    browser.press("r", "b", Keys.TAB, "navy", Keys.ENTER)
    browser.sees("red + navy")
    other_tab.label("red1", "green")
    browser.sees("4 of 30")
    browser.press(Keys.ENTER)
    browser.sees("labelled elsewhere")
    assert saved(browser) == {"red1": "green"}


def test_part_of_a_name_asks_and_undo_says_what_it_did(browser, start):
    start()
    browser.press("n", "gre", Keys.ENTER)
    browser.sees("Did you mean “green”?")
    assert saved(browser) == {}
    browser.driver.find_element("id", "name-anyway").click()
    assert saved(browser) == {"red1": "gre"} and len(browser.values("#classes button")) == 4
    browser.press("v", "u")
    browser.sees("Undone: red/red1.png has no label.")
    assert len(browser.values("#classes button")) == 3


def test_many_images_are_relabelled_at_once(browser, start):
    paths = [path(name) for name in ("blue0", "red4", "blue5")]
    start(paths=paths, vectors=np.array([[1, 0], [0, 1], [1, 1]]))
    browser.driver.find_element("id", "show-all").click()
    browser.sees("1 to 30 of 30")
    browser.press("+")
    browser.sees("1 to 3 of 3")
    assert browser.values(".card", "title") == ["blue/blue0.png", "blue/blue5.png", "red/red4.png"]
    Select(browser.driver.find_element("id", "filter")).select_by_visible_text("Not yet labelled")
    browser.sees("of 27")
    third = browser.driver.find_elements("css selector", ".card")[2]
    ActionChains(browser.driver).key_down(Keys.SHIFT).click(third).key_up(Keys.SHIFT).perform()
    browser.press("2")
    assert saved(browser) == dict.fromkeys(["blue1", "blue2", "blue3"], "blue")


def test_one_of_many_classes_is_found_by_typing(browser, start):
    other_tab = start()
    other_tab.session.adopt({path(f"green{i}"): Annotation(f"kind {i}") for i in range(2, 10)})
    browser.sees("kind 9")
    browser.press("/", "d 7")
    assert len(browser.values("#classes button")) == 1
    browser.press(Keys.ENTER)
    assert saved(browser)["red1"] == "kind 7"


def test_the_final_model_is_remembered_until_a_label_changes(browser, start):
    session = start().session
    Path("run").mkdir()
    Path("run/report.html").touch()
    Path("run/verdict.json").write_text('{"format_version": 3, "summary": ["Ship it"]}')
    session.notes.set("final", {"run": "run", "labels_digest": session.state()["labels_digest"]})
    browser.sees("The final model is ready")
    assert Page().state()["final"]["kind"] == "done"  # after a restart
    browser.press("1")
    browser.sees("Update the final model")


def test_a_random_check_of_the_model_is_not_explained_before_it_has_a_label(browser, start):
    other_tab = start()
    other_tab.session.store.put({path("red1"): Annotation(picked=RANDOM)})
    browser.press("?")
    browser.sees("label it first", "#why")
    assert ["400" in each["message"] for each in browser.driver.get_log("browser")] == [True]
    browser.press(Keys.RIGHT)
    browser.until(lambda: not browser.text("#why"))
