"""The page of a trace that is read in windows, made small by shrinking the sizes."""

import base64
import json
import re
import sys
import zlib
from unittest import mock

import numpy as np
import pytest
from support.built import Job
from support.mpis import ROOT
from support.processes import run
from support.windows import small_windows

from overlaptrace import load
from overlaptrace.analysis import Run, analyse, open_run
from overlaptrace.analysis.selection import Selected
from overlaptrace.check.excerpt import excerpt
from overlaptrace.predict import by_gain, report_of, report_outlook, sample
from overlaptrace.render.timeline import RunTimeline, render_timeline
from overlaptrace.trace.selection import WHOLE_RUN, Selection

WINDOW_RECORDS = 8000


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    run([sys.executable, ROOT / "benchmarks/generate.py", folder, "--ranks", "8", "--calls", "40000"])
    return folder


def page_of(folder, selection=WHOLE_RUN, ranks=None):
    whole = open_run(folder, selection)
    timeline = RunTimeline.of(whole, ranks, *Selected(whole.trace).span)
    return timeline.render(report_of(whole, *timeline.talliers))


def in_windows(folder, selection=WHOLE_RUN, ranks=None):
    small_sample = mock.patch.object(sample.choose_sample, "__defaults__", (WINDOW_RECORDS,))
    with small_windows(WINDOW_RECORDS, 0.25), small_sample:
        return page_of(folder, selection, ranks)


@pytest.fixture(scope="module")
def whole(folder):
    return page_of(folder)


@pytest.fixture(scope="module")
def large(folder):
    return in_windows(folder)


def outline(page):
    return json.loads(re.search(r'id="data-outline">(.*?)</script>', page)[1])


def blob(page, name):
    return zlib.decompress(base64.b64decode(re.search(f'id="data-{name}">(.*?)</div>', page)[1]))


def overview(page):
    """[kind, bin]"""
    facts = outline(page)
    return np.frombuffer(blob(page, "summary"), np.uint8).reshape(-1, len(facts["bin_kinds"]), facts["bins"])[
        0
    ]


def test_a_small_trace_gives_the_page_of_its_analysis(folder, whole):
    analysis = analyse(load(folder))
    analysis, outlook = by_gain(analysis, report_outlook(analysis))
    assert whole == render_timeline(analysis, outlook=outlook)


def test_the_overview_covers_the_whole_run(whole, large):
    assert outline(large)["extent"] == outline(whole)["extent"]
    assert np.abs(overview(large).astype(int) - overview(whole)).max() <= 1
    exposed = [[rank["exposed_ns"] for rank in outline(page)["ranks"]] for page in (large, whole)]
    assert exposed[0] == exposed[1]


def test_a_chart_is_of_the_whole_run_or_says_that_it_is_not(whole, large):
    pairs = list(zip(*(json.loads(blob(page, "figures")) for page in (large, whole)), strict=True))
    sampled = [own["layout"]["title"]["text"].endswith("from a sample") for own, _ in pairs]
    assert sampled == [False, False, True, False, True]
    assert pairs[3][0] == pairs[3][1]


def test_the_views_cover_the_whole_run(whole, large):
    found, expected = (json.loads(blob(page, "views")) for page in (large, whole))
    assert found["covered"] == 1 and found["causes"] and len(found["account"]["steps"]) > 100
    for view in ("picker", "account", "stacks"):
        assert found[view] == expected[view]
    assert found["causes"][0]["chain"] == expected["causes"][0]["chain"]
    assert found["causes"][0]["longest"] == expected["causes"][0]["longest"]


def test_the_views_of_an_excerpt_say_how_much_they_cover(folder):
    with small_windows(WINDOW_RECORDS, 0.25):
        run = open_run(folder)
        part = excerpt(run, run.summarise()[0], [])
        page = render_timeline(part.analysis, start_ns=part.start_ns, end_ns=part.end_ns, charts=False)
    assert 0 < json.loads(blob(page, "views"))["covered"] < 0.2


def test_the_detail_holds_the_opening_step_and_the_findings(large):
    facts = outline(large)
    assert not facts["whole"] and facts["findings"]
    for start, end in [facts["opening"], *((f["start_ns"], f["end_ns"]) for f in facts["findings"])]:
        assert any(first <= start and end <= last for first, last in facts["windows"])
    assert all(finding["requests"] for finding in facts["findings"])
    assert not any("pauses" in rank["rows"] for rank in facts["ranks"])
    assert any("path" in rank["rows"] for rank in facts["ranks"])


def test_a_selection_that_fits_is_there_in_full(folder):
    selection = Selection(first_step=60, last_step=70)
    found, expected = (outline(make(folder, selection, [2, 3])) for make in (in_windows, page_of))
    assert found["whole"] and (found["extent"], found["opening"]) == (expected["extent"], expected["opening"])
    for table in ("calls", "requests", "compute", "strip"):
        assert [rank["rows"][table] for rank in found["ranks"]] == [
            r["rows"][table] for r in expected["ranks"]
        ]


def test_a_selection_that_does_not_fit_is_summarised(folder):
    selection = Selection(first_step=20, last_step=120)
    found, expected = (make(folder, selection, [2, 3]) for make in (in_windows, page_of))
    assert not outline(found)["whole"]
    assert np.abs(overview(found).astype(int) - overview(expected)).max() <= 1


def killed_pipeline(folder):
    """Rank 1 always has a receive pending, wherever its records are cut."""
    job = Job(2)
    pending = job[1].irecv(900, 0, 8)
    for at in range(1000, 61_000, 100):
        job[0].send(at + 40, 5, 1, 8)
        following = job[1].irecv(at, 0, 8)
        job[1].wait(at + 10, 40, [pending])
        pending = following
    return job.write(folder, None)


def test_a_killed_run_keeps_its_end_and_no_request_outlives_its_stretch(tmp_path):
    with small_windows(400):
        facts = outline(page_of(killed_pipeline(tmp_path)))
    assert len(facts["windows"]) > 1 and facts["windows"][-1][1] == facts["extent"][1]
    own = load(tmp_path).operations.query("rank == 1")
    touching = [(own["complete_ns"] >= start) & (own["post_ns"] <= end) for start, end in facts["windows"]]
    assert facts["ranks"][1]["rows"]["requests"] == np.any(touching, axis=0).sum()


def test_the_charts_of_a_killed_run_are_not_of_its_stretches_alone(tmp_path):
    whole = page_of(killed_pipeline(tmp_path))
    with small_windows(400):
        large = page_of(tmp_path)
    assert len(outline(large)["windows"]) > 1
    assert json.loads(blob(large, "figures"))[2] == json.loads(blob(whole, "figures"))[2]


def test_unread_time_is_drawn_as_a_summary(open_page, tmp_path, large):
    (tmp_path / "page.html").write_text(large, encoding="utf-8")
    facts = outline(large)
    timeline = open_page(tmp_path / "page.html", f"#item={facts['leader']}.strip.0")
    notices = timeline.page.inner_text("#notices")
    assert "too large to embed" in notices and "critical path is drawn only where it is known" in notices
    assert "of waiting began with the time before" in timeline.page.inner_text("#root-causes")
    edges = np.array([facts["extent"][0], *np.ravel(facts["windows"]), facts["extent"][1]]).reshape(-1, 2)
    start, end = edges[np.diff(edges).argmax()].tolist()
    strip = timeline.selected_box()
    timeline.show(start + (end - start) // 4, end - (end - start) // 4)
    top, bottom = (set(timeline.pixels(200, strip["y"] + y, 1000)) for y in (1, strip["height"] - 1))
    assert timeline.colour("compute") in top and timeline.colour("paused") not in top | bottom
    assert bottom - {timeline.colour("compute"), timeline.colour("band")}


def test_a_page_does_not_read_a_sample_that_memory_cannot_hold(folder):
    no_room = mock.patch("overlaptrace.predict.report.usable_memory_bytes", return_value=1)
    with no_room, mock.patch.object(Run, "analysis", autospec=True, side_effect=Run.analysis) as reading:
        page = in_windows(folder)
    assert reading.call_count == 1
    assert len(json.loads(blob(page, "figures"))) == 4
