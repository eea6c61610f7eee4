"""The views beside the lanes, the picker and the threads' lanes, on traces whose every time is known."""

import pytest
from playwright.sync_api import expect
from support.threaded import ThreadedJob
from viewer import scenes
from viewer.driver import written
from viewer.scenes import HOSTILE, MS

from overlaptrace.analysis import analyse
from overlaptrace.render.outlook import root_cause_texts
from overlaptrace.render.timeline import render_timeline
from overlaptrace.units import format_seconds


@pytest.fixture(scope="module")
def relay_analysis(tmp_path_factory):
    job, end = scenes.relay()
    return job.analyse(tmp_path_factory.mktemp("relay"), end)


@pytest.fixture(scope="module")
def relay_file(relay_analysis, tmp_path_factory):
    return written(tmp_path_factory.mktemp("page"), render_timeline(relay_analysis, charts=False))


def rows(page, view):
    """The first cell of each row -> its other cells by heading."""
    table = page.locator(f"#{view} table").first
    table.wait_for()
    headings = table.locator("th").all_text_contents()
    cells = table.evaluate(
        "({ tBodies }) => [...tBodies[0].rows].map((row) => [...row.cells].map((c) => c.textContent))"
    )
    return {row[0]: dict(zip(headings[2:], row[2:], strict=True)) for row in cells}


def test_the_account_of_each_rank_and_step(open_page, relay_file, relay_analysis):
    timeline = open_page(relay_file, "#tab=account")
    page, ns = timeline.page, relay_analysis.account_by_rank()
    found = rows(page, "account")
    for rank, own in ns.iterrows():
        assert found[f"Rank {rank}"]["exposed waiting"] == format_seconds(own["waiting_ns"] / 1e9)
        assert found[f"Rank {rank}"]["compute or idle"] == format_seconds(own["compute_ns"] / 1e9)
    colour = page.locator("#account td [data-kind=waiting]").first.evaluate(
        "own => own.style.backgroundColor"
    )
    assert colour == "var(--waiting)"
    page.click("#account th >> text=exposed waiting")
    assert list(rows(page, "account"))[1:] == ["Rank 3", "Rank 2", "Rank 1", "Rank 0"]

    page.select_option("[aria-label='Part of the run']", "output")
    assert rows(page, "account")["Rank 2"] == {"compute or idle": "2 ms"}
    page.click(".columns [value=step-4]")
    assert rows(page, "account")["Rank 1"]["exposed waiting"] == "8 ms"
    page.click("text=Show in the timeline")
    expect(page.locator("#step")).to_have_value("4")
    assert timeline.length == pytest.approx(8.1 * MS, rel=0.05)


def test_the_picker_goes_to_steps_and_phases(open_page, relay_file, relay_analysis):
    timeline = open_page(relay_file)
    page, steps = timeline.page, relay_analysis.steps.query("rank == 0")
    for typed, number in (("2", 2), ("99", 6)):
        page.fill("#step", typed)
        page.press("#step", "Enter")
        expect(page.locator("#step")).to_have_value(str(number))
        assert timeline.view == pytest.approx(
            steps.iloc[number - 1][["start_ns", "end_ns"]].tolist(), abs=MS / 5
        )
    page.click("#previous-step")
    expect(page.locator("#step")).to_have_value("5")
    page.select_option("#phase", label="Output")
    assert timeline.view[0] == pytest.approx(steps["end_ns"].max(), abs=MS / 5)
    page.click("#show-all")
    expect(page.locator("#step")).to_have_value("")


def test_costs_add_up_along_the_call_stacks(open_page, relay_file, relay_analysis):
    timeline = open_page(relay_file, "#tab=stacks")
    page, found = timeline.page, rows(timeline.page, "stacks")
    path = ["mainapp.c:20", f"{HOSTILE}halo.c:7", "MPI_RecvFind"]
    assert list(found)[:3] == path
    waiting = format_seconds(relay_analysis.overlap.waiting_seconds)
    assert {found[name]["exposed waiting"] for name in path} == {waiting}
    assert page.inner_text("#stacks .hint").startswith(format_seconds(relay_analysis.overlap.exposed_seconds))
    page.click("#stacks >> text=Find")
    assert timeline.facts("#details")[0] == "MPI_Recv"
    page.click("#show-stacks")
    page.locator("#stacks .frame").first.click()
    assert path[1] not in rows(page, "stacks")
    assert page.locator("img").count() == 0


def test_waiting_is_traced_back_across_ranks(open_page, relay_file, relay_analysis):
    timeline = open_page(relay_file, "#tab=causes")
    page = timeline.page
    assert page.locator("#causes h2").first.text_content() == root_cause_texts(relay_analysis)[0]
    chain = page.locator(".chain").first
    assert chain.locator("b").all_inner_texts() == ["Rank 0", "Rank 1", "Rank 2", "Rank 3"]
    assert "waited 33 ms for rank 0" in chain.inner_text()
    page.click("text=Show the longest wait for rank 0")
    expect(page.locator("#step")).to_have_value("4")
    assert sorted(page.evaluate("[...timeline.state.unfoldedRanks]")) == [0, 1]

    assert timeline.select("2.requests.0")[1]["Waited for"] == "rank 1, MPI_Send at app.c:30"
    page.click("#details >> text=Late call")
    title, facts = timeline.facts("#details")
    assert (title, facts["Rank"]) == ("MPI_Send", "1")


def test_a_collectives_kernel_is_in_every_view(open_page, tmp_path):
    timeline = open_page(written(tmp_path, render_timeline(analyse(scenes.late_kernel()), charts=False)))
    page, facts = timeline.page, timeline.select("0.work.1")[1]
    assert (facts["Source"], facts["Waited for"]) == ("train.py:5", "rank 1, 6 ms")
    assert timeline.strip(0) == {"Exposed waiting": 4 * MS, "Exposed transfer": 2 * MS}
    page.click("#show-stacks")
    found = rows(page, "stacks")
    assert list(found) == ["steptrain.py:5", "all_reduce"]
    assert (found["all_reduce"]["exposed waiting"], found["all_reduce"]["cost"]) == ("4 ms", "8 ms")
    page.click("#show-causes")
    expect(page.locator(".chain")).to_contain_text("waited 4 ms for rank 1")


def test_a_thread_that_never_calls_mpi_has_a_lane(open_page, tmp_path):
    job = ThreadedJob(2)
    job[0].send(5000, 1, 1, 8)
    job[1].recv(1000, 4001, 0, 8)
    worker = job.worker(1)
    worker.works(1000, 3000)
    worker.spins(3000, 4000)
    worker.lacks_core(4000, 4500)
    timeline = open_page(
        written(tmp_path, render_timeline(job.analyse(tmp_path / "trace", 6000), charts=False))
    )
    found = timeline.page.evaluate("""async () => {
      const { ranks } = await import("viewers/data/model.js");
      const { describe } = await import("viewers/data/describe.js");
      return ranks.map((rank) => [...rank.tables.threads.start].map((start, index) =>
        [describe({ rank, table: "threads", index }).title, rank.tables.threads.end[index] - start]));
    }""")
    assert found[0] == []
    ms = {title: ns / MS for title, ns in found[1]}
    expected = {
        "Thread 1: working": 2,
        "Thread 1: spinning": 1,
        "Thread 1: no CPU": 0.5,
        "Main thread: in MPI": 4,
    }
    assert {title: ms.get(title) for title in expected} == pytest.approx(expected, abs=0.02)
    timeline.select(f"1.threads.{[title for title, _ in found[1]].index('Thread 1: no CPU')}")
    timeline.show(*timeline.page.evaluate("timeline.extent"))
    box = timeline.selected_box()
    assert timeline.pixels(box["x"] + box["width"] - 5, box["y"] + 3) == [timeline.colour("off-cpu")]
