"""The labelling page in a real Chromium, used by keyboard as a person would."""

import shutil
import time

from selenium import webdriver
from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.support.wait import WebDriverWait


class Browser:
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in ("headless=new", "no-sandbox", "disable-dev-shm-usage", "disable-gpu"):
            options.add_argument(f"--{flag}")
        options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        options.add_argument("--window-size=1440,1000")
        options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
        # With its path given, Selenium does not look for a driver on the network.
        service = webdriver.ChromeService(shutil.which("chromedriver"))
        self.driver = webdriver.Chrome(options, service)
        self.last_key = None

    def close(self):
        self.driver.quit()

    def press(self, *keys):
        if keys[0] == self.last_key == webdriver.Keys.ENTER:
            time.sleep(0.45)  # any sooner, the page takes the two for one
        ActionChains(self.driver, duration=0).send_keys(*keys).perform()
        self.last_key = keys[-1]

    def press_at_once(self, *keys):
        """With no time between them, however busy the machine is."""
        script = """for (const key of arguments) document.activeElement.dispatchEvent(
            new KeyboardEvent("keydown", {key, bubbles: true}))"""
        self.driver.execute_script(script, *keys)

    def values(self, selector, name="innerText"):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e[arguments[1]])"
        return self.driver.execute_script(script, selector, name)

    def text(self, selector="body"):
        return "\n".join(self.values(selector))

    def until(self, condition, seconds=240):
        wait = WebDriverWait(self.driver, seconds, poll_frequency=0.05)
        return wait.until(lambda _: condition(), "The page never got there.")

    def sees(self, words, selector="body"):
        self.until(lambda: words in self.text(selector))

    def current(self):
        """The name of the image under the cursor, once all that was pressed has been saved."""
        unanswered = ".card[aria-current=true]:has(.badge[hidden])"
        self.until(lambda: "Saving" not in self.text())
        name = self.until(lambda: self.values(unanswered, "title"))[0]
        self.glance()
        return name

    def glance(self):
        """The page takes no answer for images that nobody can have seen yet."""
        time.sleep(0.2)
