"""Every page, in Chromium and in Firefox. They share a module so that each browser starts once."""

import dataclasses

import pytest
from check.conftest import halo_job
from click.testing import CliRunner
from pages.browsers import eventually
from probe.test_output import PROBE
from support import allreduces
from viewer import scenes

from overlaptrace import figures
from overlaptrace.analysis import analyse, open_run
from overlaptrace.cli import group
from overlaptrace.predict import Scenario, baseline_of, sweep_latency
from overlaptrace.probe.output import html as probe_html
from overlaptrace.render import sweep as sweep_page
from overlaptrace.render.timeline import render_timeline

PLOTS = "[...document.querySelectorAll('.js-plotly-plot')]"
VIEWS = "[0, 1].map((i) => frames[i].timeline.state.view)"
LENGTHS = f"{VIEWS}.map((view) => view.end - view.start)"
BUTTONS = "[...document.querySelectorAll('.modebar-btn')].map((button) => button.dataset.title)"
MARKUP = '"><img src=x onerror=alert(1)><b>'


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


@pytest.fixture(scope="session")
def diff_file(tmp_path_factory):
    """Steps of 10 ms against as many of 15 ms."""
    folder, sides = tmp_path_factory.mktemp("diff"), []
    for name, options in (("short", {}), (MARKUP, {"style": "deferred", "late": 5000})):
        job, end = halo_job(file=f"{MARKUP}.c", **options)
        sides.append(str(job.write(folder / name, end)))
    CliRunner().invoke(group, ["diff", *sides, "-o", str(folder / "diff.html")], catch_exceptions=False)
    return folder / "diff.html"


@pytest.fixture(scope="session")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    folders = {
        "tree": allreduces.reduce_bcast(folder / "a", 4),
        MARKUP: allreduces.allgather(folder / "b", 4),
    }
    traces = {name: baseline_of(open_run(own), None)[1] for name, own in folders.items()}
    return sweep_latency(traces, 1e-7, 1e-2, Scenario())


@pytest.fixture(scope="session")
def sweep_file(written, sweep):
    return written(sweep_page.page(sweep))


@pytest.fixture(scope="session")
def probe_file(written):
    return written(probe_html.page(PROBE))


def open_diff(tab, file, fragment="", **options):
    tab.open(file, fragment, **options)
    tab.wait("document.querySelectorAll('iframe.ready').length === 2")


def texts(tab, selector):
    return tab.js(f"[...document.querySelectorAll('{selector}')].map((each) => each.textContent)")


def check_charts(tab, count):
    """They are drawn, have no button that uploads them, and follow the system from light to dark."""
    tab.wait(f"{PLOTS}.filter((plot) => plot.querySelector('.modebar-btn')).length === {count}")
    assert {name.lower() for name in tab.js(BUTTONS)} == {"reset axes", "download plot as a png"}
    card = "getComputedStyle(document.querySelector('.card')).backgroundColor"
    light = tab.js(card)
    tab.set_scheme("dark")
    tab.wait(f"{card} !== '{light}'")
    tab.wait(f"{PLOTS}.every((plot) => plot.querySelector('.main-svg').style.backgroundColor === {card})")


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


def test_the_diff_fits_a_laptop(tab, diff_file):
    open_diff(tab, diff_file)
    for width, height in ((1280, 720), (1440, 900)):
        tab.resize(width, height)
        tab.wait(f"document.querySelectorAll('iframe')[1].getBoundingClientRect().bottom > {height - 20}")
        assert tab.js("document.querySelectorAll('iframe')[1].getBoundingClientRect().bottom") <= height
        assert tab.js("document.documentElement.scrollWidth") <= width
        for frame in ("frames[0]", "frames[1]"):
            lanes = f"{frame}.document.getElementById('lanes').getBoundingClientRect()"
            tab.wait(f"{lanes}.height > {height / 4} && {lanes}.bottom <= {frame}.innerHeight + 1")
            assert colours_drawn(tab, frame) > 10
    assert MARKUP in texts(tab, ".side b")[1] and MARKUP in texts(tab, "table")[0]
    assert not texts(tab, "img")

    tab.click(".side button")
    tab.click("#search", frame=0)
    tab.type("Irecv")
    tab.wait("frames[0].timeline.state.query === 'Irecv'")


def test_the_diff_keeps_one_scale_out_to_the_longer_run(tab, diff_file):
    open_diff(tab, diff_file)
    opening = tab.js(VIEWS)
    assert tab.js(LENGTHS) == pytest.approx([15e6, 15e6], rel=0.1)
    are_whole = f"""{VIEWS}.every((view, i) =>
      view.start <= frames[i].timeline.extent[0] && view.end >= frames[i].timeline.extent[1])"""

    def by_key():
        tab.click("#lanes", frame=0)
        tab.type("0")

    for zoom_out in (lambda: tab.click("#show-all"), by_key):
        zoom_out()
        tab.wait(are_whole)
        assert tab.js(LENGTHS) == pytest.approx([tab.js(LENGTHS)[1]] * 2)
        tab.click("#show-step")
        assert tab.js(VIEWS) == [pytest.approx(view) for view in opening]
    tab.wheel(*tab.middle("#lanes", frame=1), -300)
    tab.wait(f"{LENGTHS}.every((length) => length < 14e6)")
    assert tab.js(LENGTHS) == pytest.approx([tab.js(LENGTHS)[1]] * 2)


def test_the_diffs_link_restores_both_timelines(tab, diff_file):
    open_diff(tab, diff_file)
    tab.js("frames[0].timeline.setView({ start: 61e6, end: 63e6 })")
    tab.js("frames[1].timeline.setView({ start: 5e6, end: 7e6 })")
    links = []
    for frame in (None, 1):
        window = "window" if frame is None else f"frames[{frame}]"
        tab.js(f"void ({window}.navigator.clipboard.writeText = async (text) => (top.copied = text))")
        if frame:
            tab.click(".side + .side button")
        tab.click("#copy-link", frame)
        links.append(tab.wait("window.copied"))
        tab.js("window.copied = null")
    for link in links:
        address, _, fragment = link.partition("#")
        assert address == diff_file.as_uri()
        open_diff(tab, diff_file, f"#{fragment}")
        assert tab.js(VIEWS) == [{"start": 61e6, "end": 63e6}, {"start": 5e6, "end": 7e6}]


@pytest.mark.slow
def test_a_link_to_another_view_of_one_side_expands_it(tab, diff_file):
    open_diff(tab, diff_file, "#after.tab=account")
    assert texts(tab, ".side button") == ["Expand", "Back to the diff"]
    tab.click(".side + .side button")
    tab.wait("frames[1].document.getElementById('lanes').clientHeight > 100")


def test_the_probe_page(tab, probe_file):
    tab.open(probe_file)
    check_charts(tab, 3)
    assert texts(tab, ".bartext") == ["?", "?"]
    assert tab.js(f"{PLOTS}[0].data[0].y") == [0.25, 0.25]
    hidden = tab.js("getComputedStyle(document.body).getPropertyValue('--hidden')")
    assert tab.js(f"{PLOTS}[0].data[0].marker.color") == hidden
    assert "eager up to 8,112 bytes" in texts(tab, ".annotation-text")
    assert {"0.5", "1", "10 µs"} <= {*texts(tab, ".xtick"), *texts(tab, ".ytick")}
    assert "<b id=x>" in texts(tab, "h1")[0] and any("<b id=x>" in tick for tick in texts(tab, ".ytick"))


def test_the_sweep_page(tab, sweep_file):
    tab.open(sweep_file)
    check_charts(tab, 1)
    assert texts(tab, "h1") == [f"{MARKUP} beats tree from a latency of 2.33 µs."]
    assert texts(tab, ".annotation-text") == [f"{MARKUP} wins from 2.33 µs"]
    assert {"2 µs", "3 µs"} <= set(texts(tab, ".x2tick"))
    assert all(tick.endswith((" s", " ms", " µs", " ns")) for tick in texts(tab, ".xtick, .ytick, .y2tick"))
    assert not texts(tab, "img")


def test_no_figure_has_the_upload_button(sweep):
    for figure in (figures.latency_sweep(sweep), *figures.all_figures(analyse(scenes.halo()))):
        assert "sendChartToCloud" in figure.layout.modebar.remove


@pytest.mark.slow
def test_plotlys_own_page_leaves_that_button_out(tab, written, sweep):
    # As a notebook's renderer has it.
    page = figures.latency_sweep(sweep).to_html(config={"showSendToCloud": True})
    tab.open(written(page.replace("<head>", '<head><link rel="icon" href="data:,">')))
    tab.wait(f"{BUTTONS}.includes('Zoom')")
    assert not [title for title in tab.js(BUTTONS) if "share" in title.lower() or "cloud" in title.lower()]


def test_the_close_up_meets_at_the_crossover_however_long_the_runs(sweep):
    longer = dataclasses.replace(sweep, seconds=sweep.seconds + 100, at_crossovers=sweep.at_crossovers + 100)
    at = allreduces.crossover(4) * 1e-6
    tree, gather = (curve for curve in figures.latency_sweep(longer).data if curve.xaxis == "x2")
    assert tree.x[0] < at / 2 and tree.x[-1] > 1.5 * at
    lead = [allreduces.reduce_bcast_time(4, x * 1e6) - allreduces.allgather_time(4, x * 1e6) for x in tree.x]
    assert (tree.y - gather.y) * 1e6 == pytest.approx(lead, abs=0.01)
    assert min(tree.y + gather.y) == pytest.approx(0, abs=2e-9)


def test_the_timelines_views_lead_back_to_its_lanes(tab, written, tmp_path):
    job, end = scenes.relay()
    tab.open(written(render_timeline(job.analyse(tmp_path, end), charts=False)))
    step, length = (
        "document.getElementById('step').value",
        "(timeline.state.view.end - timeline.state.view.start)",
    )
    opening = int(tab.wait(step))
    tab.type("]")
    tab.wait(f"{step} === '{opening + 1}'")
    tab.click("#show-account")
    tab.wait("document.querySelectorAll('.columns button').length === 6")
    assert tab.js("document.querySelector('.columns [data-kind=waiting]').offsetHeight") > 20
    tab.click(".columns [value=step-4]")
    tab.click("#account .view:last-child .heading button")
    tab.wait(f"{step} === '4' && {length} > 8e6 && {length} < 9e6")
    assert colours_drawn(tab) > 10
    for view, button, shown in (
        ("stacks", ".leaf button", "timeline.state.selection"),
        ("causes", ".heading button", "timeline.state.wait"),
    ):
        tab.click(f"#show-{view}")
        tab.wait(f"document.querySelector('#{view} {button}') !== null")
        tab.click(f"#{view} {button}")
        tab.wait(f"Boolean({shown}) && timeline.state.tab === 'timeline'")
    tab.wait("document.getElementById('screen').offsetHeight <= innerHeight")
