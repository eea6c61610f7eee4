"""Every page, in Chromium and in Firefox. They share a module so that each browser starts once."""

import pytest
from pages.browsers import eventually
from viewer import scenes

from overlaptrace.analysis import analyse
from overlaptrace.render.timeline import render_timeline

PLOTS = "[...document.querySelectorAll('.js-plotly-plot')]"


@pytest.fixture(scope="session")
def written(tmp_path_factory):
    def write(page):
        file = tmp_path_factory.mktemp("page") / "page.html"
        file.write_text(page, encoding="utf-8")
        return file

    return write


@pytest.fixture(scope="session")
def timeline_file(written):
    return written(render_timeline(analyse(scenes.halo())))


def colours_drawn(tab, window="window"):
    return tab.js(f"""(() => {{
      {window}.timeline.draw();
      const lanes = {window}.document.getElementById("lanes");
      const {{ data }} = lanes.getContext("2d").getImageData(0, 0, lanes.width, lanes.height);
      return new Set(new Uint32Array(data.buffer)).size;
    }})()""")


def test_errors_and_refused_requests_are_noticed(tab, written):
    policy = """<meta http-equiv="Content-Security-Policy" content="img-src 'none'">"""
    frame = '<iframe srcdoc="<script>inFrame()</script>"></iframe>'
    tab.open(written(f'<!doctype html>{policy}<script>inPage()</script>{frame}<img src="data:,">'))
    faults = []

    def all_are_seen():
        faults.extend(tab.faults())
        return all(word in "".join(faults) for word in ("inPage", "inFrame", "img-src"))

    assert eventually(all_are_seen), faults


def test_the_timeline_draws_and_answers(tab, timeline_file):
    tab.open(timeline_file, scheme="dark")
    tab.wait("Boolean(window.timeline)")
    assert tab.js("timeline.state.theme") == "dark"
    assert colours_drawn(tab) > 10
    length = "(timeline.state.view.end - timeline.state.view.start)"
    opening = tab.js(length)
    tab.click("#show-all")
    tab.wait(f"{length} > 5 * {opening}")
    whole = tab.js(length)
    tab.wheel(*tab.middle("#lanes"), -300)
    tab.wait(f"{length} < {whole}")
    tab.click("#search")
    tab.type("MPI_Testall\n")
    assert "MPI_Testall" in tab.wait("document.querySelector('#details h2')?.textContent")
    tab.wait("location.hash.includes('q=MPI_Testall')")
    tab.click("#show-charts")
    tab.wait(f"{PLOTS}.length >= 4 && {PLOTS}[0].querySelector('.bars path') !== null")
