"""A real, headless Chromium for the tests of the panorama and the explorer."""
import json
import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

FLAGS = ("--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
         "--disable-component-update --disable-sync --disable-dev-shm-usage").split()


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def visit(self, url, width, height):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})
        self.driver.get("about:blank")
        self.driver.get_log("performance")
        self.driver.get(url)
        # On a busy machine, that can return while the blank page is still there.
        self.wait(lambda: self.run("location.protocol != 'about:' && "
                                   "document.readyState == 'complete'"))

    def requests(self):
        """Since the last call."""
        events = [json.loads(entry["message"])["message"]
                  for entry in self.driver.get_log("performance")]
        urls = {event["params"]["request"]["url"] for event in events
                if event["method"] == "Network.requestWillBeSent"}
        return {url for url in urls if not url.startswith("data:")}

    def open(self, page, width=1300, view=""):
        """Opens a panorama."""
        self.visit(page.as_uri() + view, width, 1000)
        assert self.requests() == {page.as_uri()}
        assert self.run("document.body.className") == "live"
        assert self.run("[...document.querySelectorAll('a')].map(link => link.hash.slice(1))"
                        ".filter(id => !document.getElementById(id))") == []

    def run(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)

    def wait(self, condition):
        return WebDriverWait(self.driver, 60, 0.05).until(lambda _: condition())

    def find(self, selector):
        """Waits, since the browser sends some events, such as `toggle`, after the click."""
        node = WebDriverWait(self.driver, 20, 0.05).until(
            lambda driver: driver.find_element(By.CSS_SELECTOR, selector))
        self.run("arguments[0].scrollIntoView({block: 'center'})", node)
        return node

    def texts(self, selector):
        """Of the elements that are shown."""
        return self.run("[...document.querySelectorAll(arguments[0])].filter(node => "
                        "node.checkVisibility()).map(node => node.innerText)", selector)

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def readout(self):
        return " ".join("".join(self.texts("#readout")).split())

    def verdict(self, topic):
        return " ".join(self.texts(f"[data-topic={topic}]")[0].split())


@pytest.fixture(scope="module")
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as driver:
        yield driver


@pytest.fixture
def browser(chromium):
    yield Browser(chromium)
    assert chromium.get_log("browser") == []
