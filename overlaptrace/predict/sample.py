"""The stretches that are replayed of a run that is too large to replay whole.

Stalls, in which next to no call is made for far longer than usual, are set apart and drawn by their length.
The rest is cut into strata, at its phases, at even shares of its calls and of its time, and round the worst
instances of rare findings. A stratum with few calls is taken whole. Of any other, some whole steps from its
middle stand for it.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from overlaptrace.analysis import Run, Summary
from overlaptrace.arrays import scattered
from overlaptrace.arrays.intervals import NOTHING, Axis, Intervals
from overlaptrace.read.recording import Load, Span
from overlaptrace.trace import Trace
from overlaptrace.units import format_seconds

# A record costs its replays over ten times what it costs the rest of a report, so they take this share. That
# is at least the first of these many records, and at most the second, unless the ranks need more.
SHARE_OF_RECORDS, FEWEST_RECORDS, MOST_RECORDS = 1 / 64, 1 << 17, 1 << 19
# A stretch has this many records of each rank, and its margins this many, for the replay to settle in.
RANK_RECORDS, MARGIN_RANK_RECORDS = 256, 32
# Ranks fall into step only where they wait, so a margin is a whole step, if that is no more than this.
MOST_MARGIN_RECORDS = 1 << 15
# It has this many steps, if they take no more than this many times its records.
FEWEST_STEPS, MOST_GROWTH = 2, 8
MOST_CUTS, MOST_RARE_FINDINGS, MOST_STALLS = 8, 8, 16
# A gap between the starts of blocks is a stall if it is this many times the usual one, a step, and the usual
# longest of as many gaps as there are ranks: ranks in lockstep begin their blocks together.
STALL_GAPS, STALL_STEPS, STALL_ROUNDS = 8, 2, 2
# Stalls are set apart if they are this share of the run.
LEAST_STALLED = 0.01


@dataclass(frozen=True)
class Sample:
    spans: list[Span]  # in order
    weights: np.ndarray  # for how many times its own length each one stands
    own_ns: int
    wall_ns: int  # of the whole run

    def __str__(self) -> str:
        own, wall = format_seconds(self.own_ns * 1e-9), format_seconds(self.wall_ns * 1e-9)
        return f"a replay of a sample: {own} of the run's {wall}"

    @property
    def starts(self) -> np.ndarray:
        return np.array([span.start_ns for span in self.spans])

    @property
    def ends(self) -> np.ndarray:
        return np.array([span.end_ns for span in self.spans])

    def weight_at(self, time_ns: np.ndarray) -> np.ndarray:
        """0 outside the stretches."""
        at = np.searchsorted(self.ends, time_ns, "right").clip(max=len(self.spans) - 1)
        return self.weights[at] * ((self.starts[at] <= time_ns) & (time_ns < self.ends[at]))

    def stands_for(self, start_ns: np.ndarray, end_ns: np.ndarray) -> np.ndarray:
        """The nanoseconds of the run, for each of these times."""
        edges, through = (
            np.c_[self.starts, self.ends].ravel(),
            np.cumsum(self.weights * (self.ends - self.starts)),
        )
        reached = np.c_[np.r_[0, through[:-1]], through].ravel()
        return np.interp(end_ns, edges, reached) - np.interp(start_ns, edges, reached)

    def holds(self, start_ns: np.ndarray, end_ns: np.ndarray) -> np.ndarray:
        """Whether each of these times lies within the stretches and their margins."""
        loaded = Intervals.union(*np.array([(span.first_ns, span.last_ns) for span in self.spans]).T)
        return loaded.within(start_ns, end_ns) >= end_ns - start_ns


def _running(trace: Trace) -> Intervals:
    """When any rank's selected run goes on."""
    axis = Axis(trace)
    run = (
        axis.intervals(trace.arrays.ranks)
        - axis.intervals(trace.arrays.pauses)
        - axis.intervals(trace.arrays.unselected)
    )
    return Intervals.union(*axis.table(run.start, run.end)[["start_ns", "end_ns"]].to_numpy().T)


def _instant(running: Intervals, elapsed_ns: float) -> int:
    """When that much of the running time is over."""
    before = np.cumsum(running.end - running.start)
    at = min(int(np.searchsorted(before, elapsed_ns)), len(before) - 1)
    return int(running.end[at] - (before[at] - elapsed_ns))


def _edges(summary: Summary, load: Load, running: Intervals, cuts: int) -> list[int]:
    first, last, steps = int(running.start[0]), int(running.end[-1]), summary.steps
    shares, records = np.arange(1, cuts) / cuts, (load.records_before(first), load.records_before(last))
    edges = [load.time_after(np.interp(share, (0, 1), records)) for share in shares]
    # A stratum that lasts long has few calls in most of its time, and may have all of them in the rest.
    for start, end in pairwise(running.before(np.clip([first, *edges, last], first, last)).tolist()):
        parts = max(round((end - start) * cuts / running.total), 1)
        edges += [_instant(running, start + (end - start) * part / parts) for part in range(1, parts)]
    if len(steps):
        edges += [steps["start_ns"].min(), steps["end_ns"].max()]
    total = summary.typical_step["total"] if summary.typical_step else 0
    rare = [
        finding for finding in summary.findings if finding.count < len(finding.ranks) * max(total / 2, 64)
    ]
    for finding in rare[:MOST_RARE_FINDINGS]:
        edges += [2 * finding.start_ns - finding.end_ns, finding.end_ns + 1]
    return sorted({first, last, *np.clip(edges, first, last).astype(int).tolist()})


def _stretch(
    load: Load, running: Intervals, start: int, end: int, records: float, step_ns: float
) -> tuple[int, int]:
    before, through = load.records_before(start), load.records_before(end)
    if step_ns:
        of_steps = (through - before) * FEWEST_STEPS * step_ns / (end - start)
        records = max(records, of_steps) if of_steps <= MOST_GROWTH * records else records
    if through - before <= 1.5 * records:
        return start, end
    middle = _instant(running, running.before(np.array([start, end])).mean())
    first = int(np.clip(load.time_after(load.records_before(middle) - records / 2), start, middle))
    length = min(load.time_after(load.records_before(first) + records), end) - first
    steps = round(length / step_ns) if step_ns else 0
    return first, min(first + max(round(steps * step_ns) if steps else length, 1), end)


def _stalls(load: Load, running: Intervals, ranks: int, step_ns: float) -> Intervals:
    """One in a stretch would count many times over, and one between stretches not at all."""
    instants = np.unique(np.r_[running.start[0], load.instants, running.end[-1]])
    lengths = running.within(instants[:-1], instants[1:])
    gaps = lengths[lengths > 0]
    longest = np.maximum.reduceat(gaps, np.arange(0, len(gaps), ranks))
    is_stall = lengths > max(
        STALL_GAPS * np.median(gaps), STALL_STEPS * step_ns, STALL_ROUNDS * np.median(longest)
    )
    is_stall &= LEAST_STALLED * running.total <= lengths[is_stall].sum()
    # A fix moves work within the steps on either side, so those belong to the stall.
    beside = int(max(step_ns, np.median(gaps)))
    edges = np.array([instants[:-1][is_stall] - beside, instants[1:][is_stall] + beside])
    return Intervals.union(*edges.clip(instants[0], instants[-1]))


def _drawn(stalls: Intervals, running: Intervals, most: int) -> list[tuple[int, int, float]]:
    """Start, end and weight. The longest stand for themselves, and the others are drawn at even shares."""
    lengths = running.within(stalls.start, stalls.end)
    order = np.argsort(-lengths, kind="stable")
    left, shares = np.cumsum(lengths[order][::-1])[::-1], most - np.arange(len(order))
    sure = int(np.r_[lengths[order] * shares >= left, False].argmin())
    weights = scattered(order[:sure], np.ones(sure), len(order))
    if len(others := np.sort(order[sure:])):
        share = left[sure] / (most - sure)
        drawn = others[np.searchsorted(np.cumsum(lengths[others]), (np.arange(most - sure) + 0.5) * share)]
        weights[drawn] = share / lengths[drawn]
    return [(int(stalls.start[at]), int(stalls.end[at]), weights[at]) for at in np.flatnonzero(weights)]


def choose_sample(run: Run, summary: Summary, fewest_records: int = FEWEST_RECORDS) -> Sample | None:
    """None if all can be replayed."""
    if not (load := run.load) or not (running := _running(run.trace)).total:
        return None
    ranks, total = len(run.trace.ranks), load.records_between(running.start[0], running.end[-1])
    budget = max(min(SHARE_OF_RECORDS * total, MOST_RECORDS), fewest_records, RANK_RECORDS * ranks)
    if total <= 1.5 * budget:
        return None
    stretches = int(budget / (2 * RANK_RECORDS * ranks))
    cuts = min(max(stretches, 1), MOST_CUTS)
    step_ns = 1e9 * ((summary.typical_step or {}).get("seconds") or 0)
    # Each stall takes some blocks of every rank, and together they may take as many as the strata.
    most_stalls = min(stretches, MOST_STALLS)
    stalls = _stalls(load, running, ranks, step_ns) if most_stalls else NOTHING
    chosen = _drawn(stalls, running, most_stalls)
    if (busy := running - stalls).total:
        edges = _edges(summary, load, busy, cuts)
        records = max(budget / max(len(edges) - 3, cuts), RANK_RECORDS * ranks)
        for start, end in pairwise(edges):
            own = _stretch(load, busy, start, end, records, step_ns)
            whole_ns, own_ns = busy.within(*np.array([(start, end), own]).T).tolist()
            parts = Intervals(*np.array([own]).T) - stalls
            if own_ns:
                chosen += [(*part, whole_ns / own_ns) for part in np.c_[parts.start, parts.end].tolist()]
    starts, ends, weights = map(np.array, zip(*sorted(chosen), strict=True))
    lengths = running.within(starts, ends)
    edges = np.c_[starts, ends][lengths > 0].tolist()
    step_records = total * step_ns / running.total
    margin = max(MARGIN_RANK_RECORDS * ranks, step_records * (step_records <= MOST_MARGIN_RECORDS))
    spans = [load.span(start, end, margin) for start, end in edges]
    weights = weights[lengths > 0] * running.total / np.dot(weights, lengths)
    return Sample(spans, weights, int(lengths.sum()), running.total)
