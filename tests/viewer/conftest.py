import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from support.processes import missing
from viewer import scenes
from viewer.driver import Timeline, watch_for_faults

from overlaptrace.analysis import analyse
from overlaptrace.render.timeline import render_timeline


# Playwright keeps an event loop running while it is open, which other modules' tests must not meet.
@pytest.fixture(scope="module")
def tab():
    """One tab for a whole module: starting another costs more than most tests do."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        missing("the timeline's tests need chromium on PATH")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium)
        page = launched.new_page(viewport={"width": 1400, "height": 900})
        page.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        yield page, watch_for_faults(page)
        launched.close()


@pytest.fixture
def open_page(tab):
    """Opens a file from disk. Any console error, or request for anything else, fails the test."""
    page, faults = tab

    def open_file(file, fragment="", scheme="light", size=(1400, 900)):
        page.goto("about:blank")
        page.set_viewport_size({"width": size[0], "height": size[1]})
        page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
        page.goto(file.as_uri() + fragment)
        page.wait_for_function("window.timeline")
        return Timeline(page)

    faults.clear()
    yield open_file
    page.mouse.move(0, 0)
    assert faults == []


@pytest.fixture(scope="session")
def halo_analysis():
    return analyse(scenes.halo())


@pytest.fixture(scope="session")
def halo_file(halo_analysis, tmp_path_factory):
    file = tmp_path_factory.mktemp("timeline") / "timeline.html"
    file.write_text(render_timeline(halo_analysis, charts=False), encoding="utf-8")
    return file


@pytest.fixture
def halo(open_page, halo_file):
    return open_page(halo_file)
