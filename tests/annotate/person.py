"""Someone at the page, who has a mouse and keys. The tests, the benchmark and the manual's picture use it."""

import os
import shutil
from contextlib import contextmanager

import numpy as np

PATIENCE = 120_000  # milliseconds

_MODULES = """async () => {
  window.state = (await import("./core/state.js")).state;
  window.toScreen = (await import("./canvas/view.js")).toScreen;
}"""
_FRAMES = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


def chromium_path():
    return shutil.which("chromium") or shutil.which("chromium-browser")


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        yield playwright.chromium.launch(executable_path=chromium_path(), chromium_sandbox=not is_root)


class Person:
    """It reads the page's state only to know where things are on the canvas, as eyes would."""

    def __init__(self, context, address):
        self.page, self.faults, self.requests = context.new_page(), [], []
        self.page.set_default_timeout(PATIENCE)
        self.page.on("pageerror", lambda error: self.faults.append(error.stack))
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.visit(address)

    def visit(self, address):
        self.page.goto(address)
        self.page.evaluate(_MODULES)
        self.wait("state.image")

    def wait(self, condition="true"):
        """Until that holds, no image is loading, and the page has been drawn."""
        self.page.wait_for_function(f"() => ({condition}) && !state.isLoading", polling=10)
        self.page.evaluate(f"() => {_FRAMES}")

    def saved(self):
        self.wait()
        self.page.get_by_text("✓ Saved").wait_for()

    @property
    def image(self):
        return self.page.evaluate("state.image.name")

    def points(self, which=0):
        """(P, 2) of an object, NaN where there is none."""
        found = self._of_points(which, "[point?.x ?? null, point?.y ?? null]")
        return np.array(found, float).reshape(-1, 2)

    def marks(self, which=0):
        return self._of_points(which, "point?.mark ?? null")

    def on_screen(self, point):
        corner = self.page.locator("#canvas").bounding_box()
        place = self.page.evaluate("([x, y]) => toScreen({ x, y })", list(map(float, point)))
        return corner["x"] + place["x"], corner["y"] + place["y"]

    def click(self, *points):
        for point in points:
            self.page.mouse.click(*self.on_screen(point))
            self.wait()

    def hold(self, start, end):
        """A drag that is not let go yet."""
        self.page.mouse.move(*self.on_screen(start))
        self.page.mouse.down()
        self.page.mouse.move(*self.on_screen(end), steps=3)

    def drag(self, start, end):
        self.hold(start, end)
        self.page.mouse.up()
        self.wait()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.wait()

    def button(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()
        self.wait()

    def open(self, name):
        self.page.locator("#search").fill(name)
        self.page.get_by_title(name, exact=True).click()
        self.page.locator("#search").fill("")
        self.page.locator("#canvas").focus()
        self.page.wait_for_function("(name) => state.image.name === name", arg=name)
        self.wait()

    def _of_points(self, which, expression):
        points = f"state.scheme.landmarks.map(({{ id }}) => state.image.contents.shapes[{which}]?.points[id])"
        return self.page.evaluate(f"{points}.map((point) => {expression})")
