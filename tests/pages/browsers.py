"""One tab of Chromium or of a stock Firefox, behind the same few methods.

Playwright's Firefox is a patched build of its own, so Firefox is driven by Mozilla's Marionette client.
"""

import contextlib
import json
import shutil
import tempfile
import time
from pathlib import Path

from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette
from playwright.sync_api import sync_playwright
from support import processes
from viewer.driver import watch_for_faults

PATIENCE_SECONDS = 90

# Marionette itself turns off updates, telemetry and the like. With no names and no proxy, nothing gets out.
_FIREFOX_PREFERENCES = {
    "marionette.port": 0,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "browser.newtab.preload": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "ui.prefersReducedMotion": 1,
}
_FIREFOX_ERRORS = """
const errors = Services.console.getMessageArray().filter((message) =>
  message instanceof Ci.nsIScriptError && !(message.flags & (message.warningFlag | message.infoFlag))
  && (!message.isFromChromeContext || message.category.startsWith("CSP"))
  && !/^(chrome|resource|moz-src):/.test(message.sourceName));
Services.console.reset();
return errors.map((error) => error.errorMessage);
"""
_MIDDLE = """(() => {
  const frame = FRAME === null ? null : document.querySelectorAll("iframe")[FRAME];
  const target = (frame?.contentDocument ?? document).querySelector(SELECTOR);
  target.scrollIntoView({ block: "nearest" });
  const [box, origin] = [target.getBoundingClientRect(), frame?.getBoundingClientRect() ?? { x: 0, y: 0 }];
  return box.width ? [origin.x + box.x + box.width / 2, origin.y + box.y + box.height / 2] : null;
})()"""


def eventually(condition):
    """Its first true value, or its last one when patience runs out."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return value


class Tab:
    """`js` evaluates an expression in the page. `faults` gives the errors and requests since its last call.

    The pointer and the keys are real input, and points are in the window's coordinates.
    """

    def open(self, file, fragment="", scheme="light", size=(1280, 720)):
        self.go("about:blank")
        self.set_scheme(scheme)
        self.resize(*size)
        self.go(file.as_uri() + fragment)

    def wait(self, expression):
        """Its value, once that is true in JavaScript."""
        assert eventually(lambda: self.js(f"Boolean({expression})")), f"{expression}: {self.faults()}"
        return self.js(expression)

    def middle(self, selector, frame=None):
        """Of an element in the page, or in the iframe with that number."""
        point = self.js(_MIDDLE.replace("FRAME", json.dumps(frame)).replace("SELECTOR", json.dumps(selector)))
        assert point, f"{selector} is not shown"
        return round(point[0]), round(point[1])

    def click(self, selector, frame=None):
        self.click_at(*self.middle(selector, frame))


class _Chromium(Tab):
    def __init__(self, page):
        self._page, self._faults = page, watch_for_faults(page)

    def go(self, address):
        self._page.goto(address)

    def set_scheme(self, scheme):
        self._page.emulate_media(color_scheme=scheme, reduced_motion="reduce")

    def resize(self, width, height):
        self._page.set_viewport_size({"width": width, "height": height})

    def js(self, expression):
        return self._page.evaluate(f"() => ({expression})")

    def click_at(self, x, y):
        self._page.mouse.click(x, y)

    def wheel(self, x, y, pixels):
        self._page.mouse.move(x, y)
        self._page.mouse.wheel(0, pixels)

    def type(self, keys):
        """A newline is Enter."""
        self._page.keyboard.type(keys)

    def screenshot(self, whole_page=False):
        return self._page.screenshot(full_page=whole_page)

    def faults(self):
        found, self._faults[:] = self._faults[:], []
        return found


class _Firefox(Tab):
    def __init__(self, client):
        self._client = client

    def go(self, address):
        self._client.navigate(address)

    def set_scheme(self, scheme):
        self._client.set_pref("layout.css.prefers-color-scheme.content-override", int(scheme == "light"))

    def resize(self, width, height):
        outer, (inner_width, inner_height) = self._client.window_rect, self.js("[innerWidth, innerHeight]")
        if (inner_width, inner_height) != (width, height):
            self._client.set_window_rect(
                width=outer["width"] + width - inner_width, height=outer["height"] + height - inner_height
            )
            self.wait(f"innerWidth === {width} && innerHeight === {height}")

    def js(self, expression):
        return self._client.execute_script(f"return ({expression});", sandbox=None)

    def click_at(self, x, y):
        mouse = self._client.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        mouse.pointer_move(x, y).click().perform()

    def wheel(self, x, y, pixels):
        self._client.actions.sequence("wheel", "wheel").scroll(x, y, 0, pixels).perform()

    def type(self, keys):
        self._client.actions.sequence("key", "keys").send_keys(keys.replace("\n", Keys.ENTER)).perform()

    def screenshot(self, whole_page=False):
        return self._client.screenshot(format="binary", full=whole_page)

    def faults(self):
        """A request shows as the error by which the page's content security policy refuses it."""
        with self._client.using_context("chrome"):
            return self._client.execute_script(_FIREFOX_ERRORS)


def _program(*names):
    return next(filter(None, map(shutil.which, names)), None) or processes.missing(f"no {names[0]} on PATH")


@contextlib.contextmanager
def chromium():
    program = _program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program).new_page()
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        yield _Chromium(page)


@contextlib.contextmanager
def firefox():
    program = _program("firefox-esr", "firefox")
    with tempfile.TemporaryDirectory(prefix="overlaptrace-firefox-") as folder:
        lines = [f'user_pref("{key}", {json.dumps(value)});\n' for key, value in _FIREFOX_PREFERENCES.items()]
        Path(folder, "user.js").write_text("".join(lines))
        options = ["--headless", "--no-remote", "--marionette", "--remote-allow-system-access"]
        process = processes.start([program, *options, "--profile", folder], env={"HOME": folder})
        try:
            port = Path(folder, "MarionetteActivePort")
            number = eventually(lambda: port.exists() and port.read_text())
            assert number, f"Firefox did not start: {processes.stop(process)}"
            client = Marionette(port=int(number))
            client.start_session()
            yield _Firefox(client)
            client.delete_session()
        finally:
            processes.stop(process)
