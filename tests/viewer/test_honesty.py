"""The page claims no more than the analysis knows, and says it in the terminal's words."""

import dataclasses

import pytest
from analysis.test_experiment import steps_job
from playwright.sync_api import expect
from support.built import Job
from viewer import scenes
from viewer.driver import written
from viewer.scenes import COMPUTE_NS, MS

from overlaptrace.analysis import analyse
from overlaptrace.analysis.unseen_polls import polling_seconds
from overlaptrace.predict import by_gain, report_outlook
from overlaptrace.render.outlook import gain_text, short_gain
from overlaptrace.render.terminal import print_report
from overlaptrace.render.timeline import render_timeline
from overlaptrace.render.verdict import hidden_text
from overlaptrace.trace import NONE, table

# Whatever has more in it than it shows, or reaches past the window's side.
CLIPPED = """() => [...document.querySelectorAll("#screen *")].filter((each) => {
  const { overflowX, overflowY } = getComputedStyle(each);
  if (!each.checkVisibility() || each.closest("#scroller, #charts, input, .stacked")) return false;
  const isCut = each.scrollWidth > each.clientWidth + 1 || each.scrollHeight > each.clientHeight + 1;
  const { left, right } = each.getBoundingClientRect();
  return (isCut && `${overflowX}${overflowY}` !== "visiblevisible") || left < 0 || right > innerWidth;
}).map((each) => each.id || each.className || each.tagName)"""


@pytest.fixture
def show(open_page, tmp_path):
    return lambda analysis, **more: open_page(
        written(tmp_path, render_timeline(analysis, charts=False, **more))
    )


def terminal(capsys, summary, **more):
    print_report(summary, **more)
    return " ".join(capsys.readouterr().out.split())


def test_time_between_the_bounds_looks_unknown(show, tmp_path):
    job, end = scenes.between_hosts()
    analysis = job.analyse(tmp_path / "trace", end)
    overlap, costs = analysis.overlap, analysis.costs[analysis.trace.operations["rank"] == 1]
    assert overlap.hidden is None and overlap.hidden_high > 0.9
    timeline = show(analysis)
    meter = timeline.page.locator("#meters .meter").nth(1)
    widths = {own.get_attribute("data-kind"): own.bounding_box()["width"] for own in meter.locator("i").all()}
    whole = meter.bounding_box()["width"]
    assert widths.get("hidden", 0) / whole == pytest.approx(overlap.hidden_low, abs=0.01)
    assert widths["maybe_hidden"] / whole == pytest.approx(overlap.hidden_high - overlap.hidden_low, abs=0.01)
    assert timeline.page.locator("#meters b").all_inner_texts()[1] == hidden_text(overlap)

    strip, low, high = timeline.strip(1), costs["hidden_low_ns"].sum(), costs["hidden_high_ns"].sum()
    assert (strip.get("Hidden", 0), strip["Maybe hidden"]) == pytest.approx((low, high - low), abs=10)
    facts = timeline.select("1.requests.1")[1]
    assert facts["Hidden"].endswith(" to 15 ms") and not {"Complete", "Stalled"} & facts.keys()


def test_what_was_inferred_is_never_called_observed(show):
    trace = scenes.halo(steps=2)
    # One changed word is no evidence to the analysis.
    analysis = analyse(dataclasses.replace(trace, landings=trace.landings.assign(words=1, last_word=0)))
    assert set(analysis.costs["basis"]) == {"inferred"}
    timeline = show(analysis)
    for item in ("0.requests.1", "1.requests.1"):
        facts = timeline.select(item)[1]
        assert facts["Moving"].endswith("inferred") and "observed" not in str(facts)


def test_a_move_that_was_seen_lends_nothing_to_one_that_was_not(show, tmp_path):
    job, end = scenes.between_hosts()
    for rank in job.ranks:
        for size, took in ((8, 50), (1 << 20, 5000)):
            rank.link("inter-node", size, took)
    moving = show(job.analyse(tmp_path / "trace", end)).select("1.requests.1")[1]["Moving"]
    inferred, observed = moving.split("; ")
    assert inferred.endswith(" ms, inferred") and observed == "300 µs, observed"


def test_the_worst_instance_is_the_costliest_and_alone_in_its_frame(show, tmp_path):
    """All receives are posted at the start, so the last lives longest, and the third outlives two others."""
    job = Job(2)
    requests = [job[1].irecv(10 + 2 * n, 0, 8, tag=n) for n in range(5)]
    for n, late in enumerate((1000, 2000, 4000, 1000, 3000)):
        job[0].send(10_000 * (n + 1) + late, 1, 1, 8, tag=n, line=5)
        job[1].wait(10_000 * (n + 1), late + 2, [requests[n]], line=6)
    analysis = job.analyse(tmp_path / "trace", 60_000)
    timeline = show(analysis)
    timeline.page.keyboard.press("1")
    finding = timeline.page.evaluate(
        "import('viewers/data/model.js').then(({ outline }) => outline.findings[0])"
    )
    waits = analysis.trace.calls.query("role == 'wait'")
    framed = (waits["end_ns"] > finding["start_ns"]) & (waits["start_ns"] < finding["end_ns"])
    assert (finding["kind"], finding["worst_cost"]) == ("late-sender", "4 ms")
    assert framed.tolist() == [False, False, True, False, False]
    assert timeline.view[0] < finding["start_ns"] < finding["end_ns"] < timeline.view[1]


def test_costs_gains_and_colours_agree_and_fit_at_720p(open_page, tmp_path, halo_analysis, capsys):
    analysis, outlook = by_gain(halo_analysis, report_outlook(halo_analysis))
    said = terminal(capsys, analysis, outlook=outlook, everything=True)
    timeline = open_page(written(tmp_path, render_timeline(analysis, outlook=outlook)), size=(1280, 720))
    page, cost = timeline.page, timeline.page.locator("#findings .cost").first.inner_text()
    assert f"1. {analysis.findings[0].kind} at halo.c:70: {cost}" in said
    assert short_gain(outlook.gain(0)) in cost
    for number, finding in enumerate(analysis.findings):
        page.click(f"#findings button[value='{number}']")
        facts = timeline.facts("#details")[1]
        assert f"{finding.kind} at {finding.site}: {facts['Cost']}" in said
        assert (facts["Remedy"], facts["Predicted gain"]) == (finding.remedy, gain_text(outlook.gain(number)))
        assert page.evaluate(CLIPPED) == []
        box = page.locator("#details").bounding_box()
        assert box["y"] + box["height"] <= 720
    for menu in ("#filter-menu", "#help"):
        page.click(f"{menu} summary")
        box = page.locator(f"{menu} > :not(summary)").bounding_box()
        assert page.evaluate(CLIPPED) == [] and box["y"] + box["height"] <= 720

    page.click("#show-charts")
    chart = page.locator("#charts > div").first
    expect(chart.locator(".legendtext").last).to_have_text(
        f"1. {analysis.findings[0].kind}: {cost.split(' on rank')[0]}"
    )
    drawn = chart.evaluate("chart => chart._fullData[0].y.reduce((a, b) => a + b)")
    assert drawn == pytest.approx(analysis.findings[0].seconds * 1e3)
    for _ in ("light", "dark"):
        page.wait_for_function(
            "colour => document.querySelector('#charts > :nth-child(2)').data"
            "?.find((own) => own.name === 'transfer').marker.color === colour",
            arg=timeline.colour("transfer"),
        )
        page.click("#theme")


def test_a_crash_opens_on_the_rank_that_stopped_and_its_open_call(show, tmp_path, capsys):
    analysis = scenes.crashed().analyse(tmp_path / "trace", None)
    assert analysis.root_causes["ranks"][0] == (0,)
    timeline = show(analysis)
    page, first = timeline.page, timeline.page.locator("#notices p", has_text="Show").first
    sentence = first.inner_text().removesuffix(" Show")
    assert sentence.startswith("Rank 3 was in MPI_Send at app.c:33") and sentence in terminal(
        capsys, analysis
    )
    assert page.evaluate("[...timeline.state.unfoldedRanks]").count(3) == 1
    call = analysis.trace.calls.query("rank == 3 and open").iloc[0]
    assert timeline.view[0] < call["start_ns"] <= call["end_ns"] < timeline.view[1]
    expect(page.locator("#root-causes")).to_be_hidden()
    first.get_by_role("button").click()
    title, facts = timeline.facts("#details")
    assert (title, facts["Rank"], facts["Result"]) == ("MPI_Send", "3", "never returned")


def test_an_import_claims_neither_sizes_nor_work_that_it_lacks(show):
    trace = scenes.halo(steps=3)
    inferred = trace.operations["completion"].mask(trace.operations["rank"] == 1, "inferred")
    analysis = analyse(
        dataclasses.replace(
            trace,
            operations=trace.operations.assign(bytes=NONE, watched_words=0, completion=inferred),
            landings=table("landings"),
            imported_from="Nsight Systems",
            lacks_failed_polls=True,
        )
    )
    timeline = show(analysis)
    title, facts = timeline.select("1.requests.4")
    assert (title, facts["Bytes"]) == ("MPI_Recv_init: unknown size from rank 0", "unknown")
    assert timeline.selected_box() is not None and facts["Its end"].startswith("inferred")
    assert timeline.select("1.calls.1")[1]["Requests"] == "4, of unknown size"

    strip = timeline.strip(1)
    assert (
        strip["Compute or polling"] == pytest.approx(polling_seconds(analysis) * 1e9)
        and "Hidden" not in strip
    )
    timeline.show(scenes.tests_start(0) - COMPUTE_NS, scenes.tests_start(0) + MS)
    box = timeline.selected_box()
    colours = timeline.colours_along(box | {"x": box["x"] + 20, "width": 600})
    assert timeline.colour("polling") in colours and timeline.colour("compute") not in colours


def test_held_steps_are_not_shown_as_the_programs_own(show, tmp_path):
    job, end = steps_job()
    analysis = job.analyse(tmp_path / "trace", end)
    timeline, left_out = show(analysis), analysis.trace.unselected.query("rank == 0")
    assert timeline.strip(0)["Held steps"] == (left_out["end_ns"] - left_out["start_ns"]).sum()
    assert timeline.page.locator("#meters b").all_inner_texts()[2] == "75%"
    posts = analysis.trace.calls.query("rank == 0").reset_index().query("function == 'MPI_Isend'")
    assert timeline.select(f"0.calls.{posts['busy_ns'].idxmin()}")[0] == "MPI_Isend"
    held = posts["busy_ns"].idxmax()
    assert timeline.select(f"0.calls.{held}")[0] == "MPI_Isend, held"
    timeline.show(*map(int, posts.loc[held, ["start_ns", "end_ns"]]))
    assert timeline.colours_along(timeline.selected_box()).most_common(1)[0][0] == timeline.colour("left-out")


def test_search_keeps_to_the_filters_and_escape_clears_it(halo):
    page, matches = halo.page, halo.page.locator("#matches")
    page.fill("#search", "_init")
    expect(matches).to_have_text("98 matches")
    page.click("#filter-menu summary")
    page.uncheck("[name=threads]")
    for name, value, count in (
        ("ranks", "1", 48),
        ("tag", "12", 12),
        ("size", "8M", 12),
        ("sizeTo", "8MB", 0),
        ("sizeTo", "8 MiB", 12),
    ):
        page.fill(f"[name={name}]", value)
        expect(matches).to_have_text(f"{count} matches")
    page.press("#search", "Enter")
    facts = halo.facts("#details")[1]
    assert (facts["Rank"], facts["Tag"], page.input_value("[name=tag]")) == ("1", "12", "12")
    for focus in ("#search", "#lanes"):
        page.fill("#search", "_init")
        page.press(focus, "Escape")
        assert (page.input_value("#search"), page.evaluate("timeline.state.query")) == ("", "")


def test_work_on_a_gpu_says_all_that_the_trace_knows_of_it(show):
    trace, at = scenes.halo(steps=1), scenes.tests_start(0)
    wait = trace.calls.query("function == 'MPI_Waitall'").index[0]
    on_gpu = dataclasses.replace(
        trace,
        lanes=table(
            "lanes",
            rank=[0, 1, 0],
            kind=["thread", "thread", "stream"],
            name=["main thread", "main thread", "queue 3"],
            main=[True, True, False],
            device=[NONE, NONE, 1],
        ),
        device_calls=table(
            "device_calls",
            rank=0,
            lane=0,
            kind="copy",
            function=["clEnqueueReadBuffer"],
            start_ns=at,
            end_ns=at + 9,
        ),
        device_work=table(
            "device_work",
            rank=0,
            lane=2,
            kind="copy",
            name=["staging"],
            communication=True,
            start_ns=at + MS,
            end_ns=at + 2 * MS,
            bytes=2**20,
            direction="device-to-host",
            launch_lane=0,
            launch_ns=at,
            device_call=0,
            mpi_call=wait,
        ),
    )
    timeline = show(analyse(on_gpu))
    assert (
        timeline.select("0.work.0")[1].items()
        >= {
            "Kind": "copy, communication",
            "Stream": "GPU 1 queue 3",
            "Bytes": "1,048,576",
            "Direction": "device-to-host",
            "Rate": "1,000 MiB/s",
            "Launched by": "clEnqueueReadBuffer",
            "Since its launch": "1 ms",
            "Launched in": "MPI_Waitall at halo.c:95",
        }.items()
    )
    timeline.page.click("#details >> button:text-is('Launch')")
    assert timeline.facts("#details")[0] == "clEnqueueReadBuffer"
