"""The main flow of the review app in Debian's firefox-esr, with the real model and real learning.

Playwright drives only its own build of Firefox, so this uses Mozilla's Marionette.
"""

import shutil

import pytest
from marionette_driver import By, Wait
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette

import cellweave
from cellweave.review_app.server import serving

NAMED = {"↑": Keys.UP, "↓": Keys.DOWN, "Enter": Keys.ENTER, "Esc": Keys.ESCAPE}


class Firefox(Marionette):
    def wait_for(self, selector, text="", seconds=120):
        holds = "return document.querySelector(arguments[0])?.textContent.includes(arguments[1])"
        wait = Wait(self, seconds, interval=0.5)
        wait.until(lambda _: self.execute_script(holds, [selector, text]), message=f"{selector}: {text}")

    def open_app(self, address):
        self.navigate(address)
        self.wait_for("body[data-ready]")

    def press(self, keys):
        sequence = self.actions.sequence("key", "keyboard")
        sequence.send_keys([NAMED.get(key, key) for key in keys.split()]).perform()

    def mouse_at(self, selector, x=0, y=0):
        """Start what the mouse does, at an offset from an element's middle."""
        mouse = self.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        return mouse.pointer_move(x, y, origin=self.find_element(By.CSS_SELECTOR, selector))

    def drag(self, start, *moves):
        mouse = self.mouse_at("#xy .stage", *start).pointer_down()
        for move in moves:
            mouse.pointer_move(*move, origin="pointer")
        mouse.pointer_up().perform()


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return cellweave.demo(out=tmp_path_factory.mktemp("firefox") / "demo")[0].folder


@pytest.fixture
def result(demo, tmp_path):
    return shutil.copytree(demo, tmp_path / "result")


@pytest.fixture
def firefox(result, tmp_path):
    with serving(result) as address:
        browser = Firefox(bin=shutil.which("firefox-esr"), headless=True, gecko_log=str(tmp_path / "log"))
        try:
            browser.start_session()
            browser.set_window_rect(width=1366, height=850)
            browser.open_app(address)
            yield browser
            (tmp_path / "last.png").write_bytes(browser.screenshot(format="binary"))
        finally:
            browser.cleanup()


def test_correcting_learning_and_auditing(firefox, result):
    label = cellweave.read_result(result).table.set_index("label")["confidence"].idxmax()
    firefox.press(f"/ {' '.join(str(label))} Enter")
    firefox.wait_for("#card h2", f"Cell {label}")
    firefox.press("e")
    firefox.wait_for("#banner", "erase")
    firefox.drag((-15, 0), (15, 0), (15, 0))
    firefox.wait_for("#toast", f"Redrew {label}")
    firefox.press("x")
    firefox.wait_for("#banner", "round")
    firefox.drag((-40, -40), (80, 0), (0, 80), (-80, 0))
    firefox.press("Enter")
    firefox.wait_for("#xy[data-revision='2']")
    firefox.press("z z")
    firefox.wait_for("#undo:disabled")
    firefox.mouse_at("#edits > :nth-child(2)").click().click().perform()
    firefox.wait_for("#toast", f"Deleted {label}")
    firefox.press("z")
    firefox.wait_for("#card h2", f"Cell {label}")
    firefox.press("Esc")
    firefox.wait_for("#card h2", "No cell")
    firefox.mouse_at("#xy .stage").click().perform()  # a cell that is picked in the picture stays in view
    firefox.press("d n")
    firefox.wait_for("#banner", "missed")
    firefox.mouse_at("#xy .stage").click().perform()
    firefox.wait_for("#toast", "Added")
    firefox.press("Esc ↓" + " a" * 12 + " l")
    firefox.wait_for("#learn:not([hidden])")
    firefox.mouse_at("#start-learning").click().perform()
    firefox.wait_for("#stop-learning:enabled")
    firefox.wait_for("#stop-learning:disabled", seconds=1200)
    firefox.wait_for("#learn:not(:has(.problem))", seconds=1)

    firefox.press("u")
    firefox.wait_for("#audit:not([hidden])")
    firefox.mouse_at("#audit-size").click().click().perform()
    firefox.press("3 Enter Enter r w r")
    firefox.wait_for("#audit", "2 were judged right")
    reviews = cellweave.read_result(result).table["review"].value_counts()
    assert (reviews["accepted"], reviews["added"]) == (12, 1)


def test_a_tab_that_comes_to_the_front_shows_what_another_did(firefox):
    first, address = firefox.current_window_handle, firefox.get_url()
    firefox.switch_to_window(firefox.open(type="tab", focus=True)["handle"])
    firefox.open_app(address)
    firefox.press("↓ d")
    firefox.wait_for("#toast", "Deleted")
    firefox.switch_to_window(first)
    firefox.wait_for("#toast", "In another tab: Deleted")
    firefox.press("z")
    firefox.wait_for("#toast", "The last edit is from another tab")
