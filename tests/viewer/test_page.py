"""The page in a real browser, opened from disk."""

import dataclasses
import html
import struct

import pytest
from playwright.sync_api import expect
from predict.runs import loaded
from support.built import Job
from support.threaded import ThreadedJob
from viewer import scenes
from viewer.driver import written
from viewer.scenes import HOSTILE, MS, STEP_NS, TEST_NS

from overlaptrace.analysis import analyse
from overlaptrace.predict import report_outlook
from overlaptrace.render.timeline import render_timeline, write_timeline
from overlaptrace.render.verdict import headline, hidden_text
from overlaptrace.trace import table


def test_opens_on_the_verdict_and_a_typical_step(halo, halo_analysis):
    page = halo.page
    assert page.inner_text("#verdict") == headline(halo_analysis)
    apparent, hidden = page.locator("#meters b").all_inner_texts()
    assert apparent == f"{halo_analysis.overlap.apparent:.0%}"
    assert hidden == hidden_text(halo_analysis.overlap)
    kinds = page.locator("#findings button b").all_inner_texts()
    assert kinds == [finding.kind for finding in halo_analysis.findings]
    assert {"blocking-test", "serialized-messages"} <= set(kinds)
    start, end = halo.view
    assert start > scenes.START_UP_NS
    assert end - start == pytest.approx(STEP_NS, rel=0.1)
    assert not start < scenes.tests_start(scenes.SLOW_STEP) + TEST_NS < end


def test_messages_are_drawn_as_a_staircase(halo):
    begin = scenes.tests_start(2)
    halo.show(begin - STEP_NS + MS, begin)
    halo.pick("MPI_Recv_init")
    halo.show(begin - TEST_NS, begin + 4 * TEST_NS)
    halo.page.focus("#lanes")
    boxes = []
    for _ in range(scenes.MESSAGES):
        boxes.append(halo.selected_box())
        halo.page.keyboard.press("ArrowDown")
    halo.page.keyboard.press("Escape")
    halo.page.click("#filter-menu summary")
    halo.page.uncheck("[name=arrows]")
    names = {halo.colour(name): name for name in ("stalled", "moving")}

    def row(box):
        pixels = halo.pixels(box["x"], box["y"] + 1, int(box["width"]))
        return [names.get(pixels[int(box["width"] * (slot + 0.5) / 5)]) for slot in range(5)]

    assert [row(box) for box in boxes] == [
        ["stalled", "moving", None, None, None],
        ["stalled", "stalled", "moving", None, None],
        ["stalled", "stalled", "stalled", "moving", None],
        ["stalled", "stalled", "stalled", "stalled", "moving"],
    ]


def test_a_finding_zooms_to_its_worst_instance_and_frames_it(halo, halo_analysis):
    finding = next(f for f in halo_analysis.findings if f.kind == "serialized-messages")
    button = halo.page.locator("#findings button", has_text="serialized-messages")
    button.click()
    start, end = halo.view
    first = scenes.tests_start(scenes.SLOW_STEP)
    assert start < first < first + 4 * scenes.SLOW_TEST_NS < end < start + STEP_NS / 2
    expect(button).to_have_attribute("aria-pressed", "true")
    assert halo.facts("#details")[1]["Remedy"] == finding.remedy

    box = halo.pick("MPI_Testall")
    assert halo.colour("text") in halo.pixels(box["x"] - 4, box["y"] + 4, 4)
    halo.page.focus("#lanes")
    halo.page.keyboard.press("Escape")
    assert halo.colour("text") not in halo.pixels(box["x"] - 4, box["y"] + 4, 4)


def test_the_glide_ends_where_a_jump_would(halo):
    halo.page.keyboard.press("1")
    target = halo.view
    halo.page.keyboard.press("0")
    halo.page.emulate_media(reduced_motion="no-preference")
    halo.page.keyboard.press("1")
    arrived = (
        "([a, b]) => Math.abs(timeline.state.view.start - a) + Math.abs(timeline.state.view.end - b) < 1"
    )
    halo.page.wait_for_function(arrived, arg=target)


def test_wheel_keys_and_overview_move_the_view(halo):
    page, length = halo.page, halo.length
    box = halo.pick("MPI_Testall")
    halo.hover(box)
    page.mouse.wheel(0, -400)
    page.wait_for_function("n => timeline.state.view.end - timeline.state.view.start < n / 2", arg=length)
    zoomed = halo.selected_box()
    assert zoomed["x"] + zoomed["width"] / 2 == pytest.approx(box["x"] + box["width"] / 2, abs=3)

    page.focus("#lanes")
    for key, sign in (("w", -1), ("s", 1)):
        before = halo.length
        page.keyboard.press(key)
        assert sign * (halo.length - before) > 0
    for key, sign in (("a", -1), ("d", 1)):
        before = halo.view[0]
        page.keyboard.press(key)
        assert sign * (halo.view[0] - before) > 0

    overview = page.locator("#overview").bounding_box()
    page.mouse.click(overview["x"] + overview["width"] - 12, overview["y"] + 20)
    assert halo.view[0] > scenes.tests_start(10)
    page.click("#show-all")
    assert halo.view[0] <= 0 and halo.view[1] >= scenes.START_UP_NS + 12 * STEP_NS


def test_a_drag_measures(halo):
    box = halo.pick("MPI_Waitall")
    halo.page.mouse.move(box["x"], box["y"] + 5)
    halo.page.mouse.down()
    halo.page.mouse.move(box["x"] + box["width"], box["y"] + 5, steps=3)
    halo.page.mouse.up()
    measure = halo.page.evaluate("timeline.state.measure")
    assert measure["end"] - measure["start"] == pytest.approx(4 * TEST_NS, rel=0.02)


def test_search_tooltip_and_details(halo):
    page = halo.page
    page.fill("#search", "no such name")
    expect(page.locator("#matches")).to_have_text("0 matches")
    page.fill("#search", "HALO.C:88")
    expect(page.locator("#matches")).to_have_text("48 matches")
    page.click("#show-all")
    for key, position in (("Enter", 1), ("Enter", 2), ("Shift+Enter", 1), ("Shift+Enter", 48), ("Enter", 1)):
        page.press("#search", key)
        expect(page.locator("#matches")).to_have_text(f"{position} of 48")
    halo.hover(halo.selected_box())
    title, facts = halo.facts("#tooltip")
    assert (title, facts["Duration"], facts["Source"]) == ("MPI_Testall", "2 ms", "halo.c:88")

    halo.hover(halo.pick("MPI_Recv_init"))
    assert halo.facts("#tooltip")[1]["Moving"] == "2 ms, observed"
    expected = {"Peer": "rank 0", "Tag": "10", "Bytes": "8,388,608", "Communicator": "halo ring (2 ranks)"}
    assert halo.facts("#details")[1].items() >= (expected | {"Source": "halo.c:70"}).items()
    page.click("#details >> text=Other end")
    title, facts = halo.facts("#details")
    assert (title, facts["Tag"]) == ("MPI_Send_init: 8 MiB to rank 1", "10")


def test_folding_and_filters(halo):
    page, full = halo.page, halo.lanes_height()
    page.focus("#lanes")
    for key in ("ArrowUp", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    assert page.evaluate("[...timeline.state.unfoldedRanks]") == [1]
    assert halo.lanes_height() < 0.7 * full
    page.keyboard.press("Enter")
    assert halo.lanes_height() == full

    row = halo.pick("MPI_Recv_init")["height"] + 1
    page.click("#filter-menu summary")
    page.fill("[name=tag]", "12")
    assert halo.lanes_height() == full - 2 * 3 * row
    page.fill("[name=ranks]", "1")
    assert halo.lanes_height() < full / 2
    page.click("#clear-filters")
    assert halo.lanes_height() == full

    lanes = page.locator("#lanes").bounding_box()
    page.mouse.click(lanes["x"] + 40, lanes["y"] + 35)
    assert halo.lanes_height() < 50


def test_a_link_restores_the_view(halo, open_page, halo_file):
    halo.show(200 * MS, 222 * MS)
    halo.find("halo.c:88")
    halo.page.click("#filter-menu summary")
    halo.page.uncheck("[name=requests]")
    halo.page.click("#copy-link")
    details, height = halo.facts("#details"), halo.lanes_height()
    restored = open_page(halo_file, halo.page.evaluate("location.hash"))
    assert restored.view == (200 * MS, 222 * MS)
    assert restored.page.input_value("#search") == "halo.c:88"
    assert (restored.facts("#details"), restored.lanes_height()) == (details, height)


def test_a_garbled_link_opens_the_usual_view(halo, open_page, halo_file):
    usual = halo.view
    garbled = open_page(halo_file, "#view=9~x&item=1.calls.99999&finding=77&open=0.1.5&measure=~&y=z")
    assert garbled.view == usual
    expect(garbled.page.locator("#details")).to_be_hidden()


@pytest.mark.slow
def test_dark_theme_and_png(open_page, halo_file):
    timeline = open_page(halo_file, scheme="dark")
    lanes = timeline.page.locator("#lanes").bounding_box()
    assert timeline.pixels(lanes["x"] + 3, lanes["y"] + 3) == [timeline.colour("panel")] != ["#ffffff"]
    timeline.page.click("#theme")
    assert timeline.pixels(lanes["x"] + 3, lanes["y"] + 3) == ["#ffffff"]
    with timeline.page.expect_download() as download:
        timeline.page.click("#save-png")
    picture = download.value.path().read_bytes()
    width, height = struct.unpack(">II", picture[16:24])
    assert picture.startswith(b"\x89PNG") and width == 2 * lanes["width"] and height > 2 * lanes["height"]


def test_markup_in_names_stays_text(open_page, tmp_path):
    write_timeline(analyse(scenes.hostile()), tmp_path / "page.html")
    timeline = open_page(tmp_path / "page.html")
    page = timeline.page
    assert page.text_content("#about").startswith(HOSTILE)
    assert HOSTILE in page.text_content("#notices")
    for name in (f"region {HOSTILE}", f"launch {HOSTILE}", f"kernel {HOSTILE}"):
        timeline.hover(timeline.pick(name))
        assert timeline.facts("#tooltip")[0] == timeline.facts("#details")[0] == name
    timeline.pick("MPI_Recv_init")
    assert timeline.facts("#details")[1]["Source"] == f"{HOSTILE}:70"
    page.click("#show-charts")
    expect(page.locator("#charts .gtitle")).to_have_count(4, timeout=60_000)
    assert page.locator("img").count() == 0
    assert page.evaluate("window.ran") is None


def test_unwatched_movement_is_hatched(open_page, tmp_path):
    trace = scenes.halo()
    unwatched = dataclasses.replace(
        trace, landings=table("landings"), operations=trace.operations.assign(watched_words=0), watch="off"
    )
    timeline = open_page(written(tmp_path, render_timeline(analyse(unwatched), charts=False)))
    box = timeline.pick("MPI_Recv_init")
    assert timeline.facts("#details")[1]["Moving"].endswith("inferred")
    stretch = timeline.pixels(box["x"] + box["width"] - 30, box["y"] + 1, 24)
    assert timeline.colour("moving") in stretch and len(set(stretch)) > 1


def test_a_trace_without_mpi(open_page, tmp_path):
    timeline = open_page(written(tmp_path, render_timeline(analyse(scenes.gpu_only()), charts=False)))
    timeline.pick("nccl")
    assert timeline.facts("#details")[1]["Kind"] == "kernel, communication"


def test_a_cut_holds_only_its_ranks_and_time(open_page, tmp_path, halo_analysis):
    start = scenes.START_UP_NS + 8 * STEP_NS
    end = start + 2 * STEP_NS - MS
    page = render_timeline(halo_analysis, ranks=[1], start_ns=start, end_ns=end, charts=False)
    timeline = open_page(written(tmp_path, page))
    assert "rank 1, 420 ms to 499 ms" in timeline.page.inner_text("#notices")
    for query, count in (("MPI_Testall", 8), ("MPI_Waitall", 0)):
        timeline.page.fill("#search", query)
        expect(timeline.page.locator("#matches")).to_have_text(f"{count} matches")
    timeline.page.click("#findings button")
    assert "outside" in timeline.facts("#details")[1]["Worst instance"]


def test_too_large_a_trace_keeps_its_findings_and_a_summary(open_page, tmp_path):
    analysis = analyse(scenes.halo(steps=200))
    timeline = open_page(written(tmp_path, render_timeline(analysis, most_events=400, charts=False)))
    page = timeline.page
    assert "too large to embed" in page.inner_text("#notices")
    page.fill("#search", "MPI_Testall")
    assert 4 <= int(page.inner_text("#matches").split()[0]) < 200
    page.locator("#findings button", has_text="serialized-messages").click()
    timeline.pick("MPI_Testall")
    assert timeline.facts("#details")[1]["Duration"] == "2.4 ms"

    page.focus("#lanes")
    page.keyboard.press("ArrowUp")
    page.keyboard.press("ArrowRight")
    strip = timeline.selected_box()
    timeline.show(scenes.tests_start(150), scenes.tests_start(160))
    assert timeline.colour("transfer") in timeline.pixels(200, strip["y"] + strip["height"] - 1, 1000)


def test_two_pages_in_frames_share_a_time_scale(open_page, tmp_path, halo_analysis):
    window = (0, 300 * MS)
    pages = [
        render_timeline(a, opening=window, charts=False) for a in (halo_analysis, analyse(scenes.gpu_only()))
    ]
    frames = "".join(
        f'<iframe width="1200" height="400" srcdoc="{html.escape(page)}"></iframe>' for page in pages
    )
    outer = open_page(written(tmp_path, f"<!doctype html>{frames}<script>window.timeline = 1</script>"))
    for frame in outer.page.frames[1:]:
        frame.wait_for_function("window.timeline")
        frame.click("#copy-link")
    first, second = (frame.evaluate("timeline.state.view") for frame in outer.page.frames[1:])
    assert first == second and first["end"] >= window[1]


def test_the_critical_path_and_the_gains_are_shown(open_page, tmp_path):
    job = Job(2, file=HOSTILE)
    job[0].send(4000, 1000, 1, 8, line=10)
    job[1].recv(1000, 4000, 0, 8, line=20)
    analysis = analyse(loaded(job, tmp_path / "trace", 5000, 9000))
    write_timeline(analysis, tmp_path / "page.html", outlook=report_outlook(analysis))
    timeline = open_page(tmp_path / "page.html", "#item=1.path.1")
    assert "fix gains up to 17%" in timeline.page.inner_text("#findings")
    title, facts = timeline.facts("#details")
    assert (title, facts["Duration"]) == ("Critical path: compute before MPI_Finalize", "4 ms")
    timeline.show(*timeline.page.evaluate("timeline.extent"))
    box = timeline.selected_box()
    assert timeline.pixels(box["x"] + box["width"] - 5, box["y"] + 4) == [timeline.colour("path")]

    timeline.page.click("#filter-menu summary")
    timeline.page.uncheck("[name=path]")
    assert timeline.selected_box() is None


def test_the_strip_has_every_class_and_a_finding_leads_with_the_users_line(open_page, tmp_path):
    job = ThreadedJob(2)
    through_library = [("/usr/lib/libhdf5.so", 0x1A2B), ("output.c", 7, "save"), 40]
    for rank in job.ranks:
        rank.write_file(1000, 3000, 1 << 20, line=through_library)
        job.main(rank.index).sleeps(5000, 6000)
        job.main(rank.index).lacks_core(7000, 8000)
    write_timeline(job.analyse(tmp_path / "trace", 9000), tmp_path / "page.html")
    timeline = open_page(tmp_path / "page.html", "#item=0.strip.0")
    assert "output.c:7 via libhdf5.so" in timeline.page.inner_text("#findings")
    assert timeline.facts("#details")[0] == "File I/O"
    timeline.show(*timeline.page.evaluate("timeline.extent"))
    box = timeline.selected_box()
    assert timeline.pixels(box["x"] + box["width"] - 5, box["y"] + 4) == [timeline.colour("file")]
    titles = [open_page(tmp_path / "page.html", f"#item=0.strip.{n}").facts("#details")[0] for n in (1, 2)]
    assert titles == ["Idle", "No CPU"]

    timeline.pick("File_write")
    facts = timeline.facts("#details")[1]
    assert (facts["Source"], facts["Stack"].split(" < ")[1:]) == (
        "output.c:7",
        ["save (output.c:7)", "main (app.c:40)"],
    )
