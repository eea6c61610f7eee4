"""The timeline at scale: file size, time to the first paint, and time a frame at every zoom.

    python benchmarks/viewer.py [--ranks 64] [--calls 1000000] [--keep FILE.html] [--against FILE.html]

The trace is built, not recorded, so that one machine can have many ranks: a halo exchange in a ring
with large, watched messages, and with noise on every time, since noise is what does not compress.
--against opens a page that another version kept in turn with this one, so that both meet the same load.
Exits with 1 if a target is missed.
"""

import argparse
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

from overlaptrace.analysis import analyse
from overlaptrace.render.timeline import write_timeline
from overlaptrace.trace import NONE, WATCHED_WORDS, Trace, table

MOST_MEGABYTES, MOST_PAINT_SECONDS, MOST_FRAME_MS = 25, 2, 33
WINDOW = {"width": 1920, "height": 1080}
OPENINGS, FRAMES_PER_ZOOM = 9, 20

OFFSETS = np.array([-2, -1, 1, 2])
STEP_NS = 4_000_000
# function, role, when in the step it starts, how long it takes. The four Tests land one message each.
STEP = [
    *[("MPI_Irecv", "post", 10_000 * n, 3_000) for n in range(4)],
    *[("MPI_Isend", "post", 40_000 + 10_000 * n, 4_000) for n in range(4)],
    *[("MPI_Testall", "test", 2_600_000 + 270_000 * n, 250_000) for n in range(4)],
    ("MPI_Allreduce", "blocking", 3_750_000, 150_000),
]

# Reading a pixel back makes the browser finish the drawing that it would otherwise put off.
TIME_FRAMES = """async ([length, frames]) => {
  const [first, last] = timeline.extent;
  const pixel = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const times = [];
  for (let frame = 0; frame < frames; frame++) {
    await new Promise(requestAnimationFrame);
    const start = first + ((last - first - length) * (frame + 0.5)) / frames;
    const began = performance.now();
    timeline.setView({ start, end: start + length });
    timeline.draw();
    for (const id of ["lanes", "overview"]) pixel.drawImage(document.getElementById(id), 0, 0);
    pixel.getImageData(0, 0, 1, 1);
    times.push(performance.now() - began);
  }
  return times;
}"""
PAINTED = (
    """() => new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"""
)


def halo_trace(ranks: int, calls: int) -> Trace:
    steps = -(-calls // (ranks * len(STEP)))
    functions, roles, offsets, lengths = (np.array(column) for column in zip(*STEP, strict=True))
    rank, step, slot = (axis.ravel() for axis in np.indices((ranks, steps, len(STEP))))
    noise = np.random.default_rng(1)
    start = step * STEP_NS + offsets[slot] + noise.integers(0, 4_000, len(slot))
    end = start + (lengths[slot] * noise.uniform(0.6, 1, len(slot))).astype(np.int64)

    post = np.flatnonzero(roles[slot] != "test")
    turn, number = slot[post] % 4, np.arange(len(post))
    receives, collective = slot[post] < 4, roles[slot[post]] == "blocking"
    complete = np.where(collective, post, post - slot[post] + 11)
    peer = (rank[post] + np.where(receives, 1, -1) * OFFSETS[turn]) % ranks
    partner = number + (peer - rank[post]) * (len(post) // ranks) + np.where(receives, 4, -4)
    lander = (post - slot[post] + 8 + turn)[receives]
    return Trace(
        ranks=table(
            "ranks",
            rank=np.arange(ranks),
            host=[f"node{r // 16}" for r in range(ranks)],
            end_ns=steps * STEP_NS,
        ),
        lanes=table("lanes", rank=np.arange(ranks), name="main thread", main=True),
        sites=table("sites", label=[f"halo.c:{10 + n}" for n in range(len(STEP))]),
        calls=table(
            "calls",
            rank=rank,
            lane=rank,
            function=pd.Categorical(functions)[slot],
            role=roles[slot],
            site=np.unique(functions, return_inverse=True)[1][slot],
            start_ns=start,
            end_ns=end,
            busy_ns=end - start,
            longest_ns=end - start,
            cpu_ns=np.where(end - start > 50_000, end - start - noise.integers(0, 2_000, len(slot)), NONE),
            empty=(slot >= 8) & (slot < 11),
        ),
        operations=table(
            "operations",
            rank=rank[post],
            kind=np.where(collective, "collective", np.where(receives, "receive", "send")),
            function=pd.Categorical(functions)[slot[post]],
            post_call=post,
            complete_call=complete,
            post_ns=start[post],
            complete_ns=end[complete],
            comm=0,
            peer=np.where(collective, NONE, peer),
            tag=np.where(collective, NONE, turn),
            bytes=np.where(collective, 8, 2**20),
            memory="host",
            partner=np.where(collective, NONE, partner),
            collective=np.where(collective, step[post], NONE),
            watched_words=np.where(receives, WATCHED_WORDS, 0),
        ),
        landings=table(
            "landings",
            operation=number[receives],
            since_ns=start[lander],
            seen_ns=end[lander],
            words=WATCHED_WORDS,
            last_word=WATCHED_WORDS - 1,
        ),
        communicators=table("communicators", name=["MPI_COMM_WORLD"], members=pd.Series([np.arange(ranks)])),
        hosts=tuple(f"node{r // 16}" for r in range(ranks)),
        watch="read",
        command=f"a built halo exchange on {ranks} ranks",
    )


def time_frames(page, title: str) -> float:
    """Prints the frame times from the whole run down to a microsecond; returns the worst 95th percentile."""
    first, last = page.evaluate("timeline.extent")
    worst, length = 0.0, last - first
    print(f"\n{title}\n{'view':>12} {'median':>9} {'95%':>9}")
    while length >= 1000:
        times = sorted(page.evaluate(TIME_FRAMES, [length, FRAMES_PER_ZOOM]))
        high = times[round(0.95 * len(times)) - 1]
        print(f"{length / 1e6:9.3f} ms {statistics.median(times):6.1f} ms {high:6.1f} ms")
        worst, length = max(worst, high), length / 3
    return worst


def open_afresh(browser, file: Path):
    """The page, with a process and caches of its own, and the seconds until it was painted."""
    for context in browser.contexts:
        context.close()
    page = browser.new_page(viewport=WINDOW)
    page.goto(file.resolve().as_uri(), wait_until="commit")
    page.wait_for_function("window.timeline")
    return page, page.evaluate(PAINTED) / 1000


def measure_page(file: Path, other: Path | None) -> tuple[float, float]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        # The browser goes on starting after launch() returns, and that is not the page's time.
        browser.new_page().wait_for_timeout(2000)
        paints: dict[Path, list[float]] = {own: [] for own in (other, file) if own}
        for _ in range(OPENINGS):
            for own, times in paints.items():
                page, seconds = open_afresh(browser, own)
                times.append(seconds)
        for own, times in paints.items():
            listed = ", ".join(f"{seconds:.2f}" for seconds in times)
            print(f"{own.name} was painted after {listed} s; median {statistics.median(times):.2f} s")
        if notices := page.inner_text("#notices"):
            print(f"The page says: {notices}")
        frame_ms = time_frames(page, "As opened")
        page.click("#fold-all")
        frame_ms = max(frame_ms, time_frames(page, "All ranks folded"))
        page.click("#fold-all")
        frame_ms = max(frame_ms, time_frames(page, "All ranks unfolded"))
        browser.close()
    return statistics.median(paints[file]), frame_ms


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ranks", type=int, default=64)
    parser.add_argument("--calls", type=int, default=1_000_000)
    parser.add_argument("--keep", type=Path, metavar="FILE.html", help="where to leave the page")
    parser.add_argument("--against", type=Path, metavar="FILE.html", help="a kept page to open in turn")
    options = parser.parse_args()

    analysis = analyse(halo_trace(options.ranks, options.calls))
    with tempfile.TemporaryDirectory() as folder:
        file = options.keep or Path(folder, "timeline.html")
        began = time.perf_counter()
        write_timeline(analysis, file)
        print(f"{analysis.trace!r} written in {time.perf_counter() - began:.1f} s")
        megabytes = file.stat().st_size / 1e6
        paint_seconds, frame_ms = measure_page(file, options.against)

    results = (
        ("file size", megabytes, MOST_MEGABYTES, "MB"),
        ("first paint, median", paint_seconds, MOST_PAINT_SECONDS, "s"),
        ("frame, 95th percentile at the worst zoom", frame_ms, MOST_FRAME_MS, "ms"),
    )
    print()
    for name, value, target, unit in results:
        print(f"{name}: {value:.3g} {unit} (target {target} {unit}){'' if value < target else '  MISSED'}")
    return int(any(value >= target for _, value, target, _ in results))


if __name__ == "__main__":
    sys.exit(main())
