"""One rank's own steps, before the ranks agree on them.

A long rank comes as several windows. Its loops are found in the first and the last, and the steps between are
counted by a call that every step has equally often.
"""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from overlaptrace.analysis.loops.agreement import Vote
from overlaptrace.analysis.loops.edges import Extents, extents
from overlaptrace.analysis.loops.innermost import innermost_loop
from overlaptrace.analysis.loops.loop import Loop
from overlaptrace.analysis.loops.marked import call_times, marked_steps
from overlaptrace.analysis.loops.nesting import nest
from overlaptrace.analysis.loops.sequence import Calls, Sites, joined, sequences
from overlaptrace.analysis.loops.thresholds import FEWEST_ROUNDS, REGULAR
from overlaptrace.arrays import distinct
from overlaptrace.trace.window import Window

# A run keeps the times of about this many steps of all ranks, and of this many on each. The first few are
# kept in a row, to tell warm-up by.
KEPT_STEPS, KEPT_STEPS_OF_A_RANK, KEPT_FIRST_STEPS = 1 << 18, 128, 32


@dataclass(frozen=True)
class Search:
    is_thinned: bool = False
    wanted: tuple[int, ...] = ()  # steps that are kept even so
    # In a second search: only these ranks, and for this many steps.
    ranks: set[int] | None = None
    count: int = 0

    def kept(self, count: int, ranks: int) -> np.ndarray:
        """Ranks with the same count keep the same."""
        most = max(KEPT_STEPS // ranks, KEPT_STEPS_OF_A_RANK)
        if not self.is_thinned or count <= most + KEPT_FIRST_STEPS:
            return np.arange(count)
        # At no fixed distance, since the program's own period may be the same.
        spread = (np.arange(most) + np.random.default_rng(0).random(most)) * (count / most)
        wanted = np.array([*self.wanted, *(step + 1 for step in self.wanted), count - 1])
        return distinct(np.r_[np.arange(KEPT_FIRST_STEPS), spread.astype(int), wanted[wanted < count]])


@dataclass(frozen=True)
class StepTimes:
    count: int
    step: np.ndarray  # those that are kept
    # Their starts and ends if all work between two steps' calls is the earlier one's, and the later one's.
    edges: np.ndarray
    # As in Extents, with the last step's passed_ns.
    first_place: int = 0
    leading_share: float = 0.0
    usual_gap_ns: float = 0.0
    passed_ns: int = 0

    def at(self, leading_share: float) -> np.ndarray:
        """Rows of numbers, starts and ends."""
        trailing, leading = self.edges
        start, end = trailing + np.rint((leading - trailing) * leading_share).astype(np.int64)
        # Set-up and output may leave less room than a usual gap.
        start[0] = max(trailing[0, 0] - round(self.usual_gap_ns * leading_share), leading[0, 0])
        trail_ns = max(round(self.usual_gap_ns * (1 - leading_share) - self.passed_ns), 0)
        end[-1] = min(leading[1, -1] + trail_ns, trailing[1, -1])
        return np.array([self.step, start, end])


@dataclass(frozen=True)
class Marked:
    name: str
    likelihood: int  # 0 is the likeliest
    times: StepTimes


@dataclass(frozen=True)
class OwnSteps:
    rank: int
    marked: tuple[Marked, ...] = ()
    vote: Vote | None = None
    is_cut_short: bool = False  # it ended early, and was never paused
    detected: StepTimes | None = None

    def shifted(self, shift: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> "OwnSteps":
        """`shift` takes a rank and times."""

        def moved(times: StepTimes) -> StepTimes:
            return dataclasses.replace(times, edges=shift(np.array(self.rank), times.edges))

        marked = tuple(dataclasses.replace(one, times=moved(one.times)) for one in self.marked)
        return dataclasses.replace(self, marked=marked, detected=self.detected and moved(self.detected))


def _marker(loop: Loop, found: Extents) -> tuple[int, int, int] | None:
    """A place, the least time before its calls that count, and how many of those nearly every step has."""
    calls, firsts = loop.calls, found.firsts
    opening = int(np.bincount(calls.place[firsts]).argmax())
    gap_ns = np.hstack((0, calls.start_ns[1:] - calls.end_ns[:-1]))
    rarest = sorted(np.flatnonzero(loop.in_body).tolist(), key=lambda place: calls.counts[place])
    # Nothing but a long stretch of work may part the steps.
    for place, least_gap_ns in [
        *((place, 0) for place in rarest),
        (opening, int(np.median(gap_ns[firsts]) / 4)),
    ]:
        own = calls.calls_of(place)
        counts = np.diff(np.searchsorted(own[gap_ns[own] >= least_gap_ns] if least_gap_ns else own, firsts))
        if (usual := int(np.median(counts))) and np.mean(counts == usual) >= REGULAR:
            return int(calls.key[place]), least_gap_ns, usual
    return None


def _with_middle(
    loop: Loop,
    found: Extents,
    edges: np.ndarray,
    windows: Sequence[Callable[[], Window]],
    sites: Sites,
    seam_ns: int,
) -> tuple[int, Callable[[np.ndarray], np.ndarray]] | None:
    """The number of steps, and a way to get the edges of any, given those of the two outer windows."""
    # The two steps beside the seam are parts of others.
    head = int(np.searchsorted(found.first_ns, seam_ns)) - 2
    tail = head + 3
    if tail >= len(found.firsts):
        head, tail = len(found.firsts) - 2, len(found.firsts)
    if head < FEWEST_ROUNDS or not (marker := _marker(loop, found)):
        return None
    key, least_gap_ns, per_step = marker
    times = []
    for window in windows:
        for calls in sequences(window(), sites):
            is_marker = (calls.key == key)[calls.place]
            if least_gap_ns:
                is_marker[1:] &= calls.start_ns[1:] - calls.end_ns[:-1] >= least_gap_ns
            times.append(calls.start_ns[is_marker])
    time = np.concatenate(times)
    del times
    first = np.searchsorted(time, found.first_ns[: head + 1])
    end = np.searchsorted(time, found.first_ns[tail]) if tail < len(found.firsts) else len(time) - per_step
    middle = max(round((end - first[head]) / per_step), 0)
    lead_ns = np.median(time[first[:head]] - edges[:, 0, :head], axis=1).astype(np.int64)

    def edges_of(step: np.ndarray) -> np.ndarray:
        inner = np.clip(step - head, 0, middle - 1) + np.arange(2)[:, None]
        own = time.take(first[head] + inner * per_step, mode="clip") - lead_ns[:, None, None]
        known = edges.take(np.where(step < head, step, step - head - middle + tail), axis=2, mode="clip")
        own[:, 0] = np.maximum(own[:, 0], edges[:, 1, head - 1 : head])
        if tail < len(found.firsts):
            own = np.minimum(own, edges[:, :1, tail : tail + 1])
        return np.where((step >= head) & (step < head + middle), own, known)

    return head + middle + len(found.firsts) - tail, edges_of


def _detect(
    search: Search,
    calls: Calls,
    windows: Sequence[Callable[[], Window]],
    sites: Sites,
    ranks: int,
    seam_ns: int,
) -> tuple[tuple[int, ...], StepTimes] | None:
    """With the rounds of each of its loops."""
    if (innermost := innermost_loop(calls)) is None:
        return None
    loops, is_whole = nest(innermost), len(windows) <= 2
    if search.count and is_whole:
        if not (loops := [loop for loop in loops if len(loop) % search.count == 0]):
            return None
        loops = [loops[-1].grouped(slice(None, None, len(loops[-1]) // search.count))]
    found = extents(loops[-1])
    edges = np.array([found.edges(0.0), found.edges(1.0)])
    if is_whole:
        counts, step = tuple(map(len, loops)), search.kept(len(loops[-1]), ranks)
        edges = edges[..., step]
    else:
        whole = _with_middle(loops[-1], found, edges, windows, sites, seam_ns)
        if not whole or whole[0] % (search.count or 1):
            return None
        (total, edges_of), rounds = whole, whole[0] // (search.count or whole[0])
        counts, step = (total // rounds,), search.kept(total // rounds, ranks)
        edges = np.stack([edges_of(step * rounds)[:, 0], edges_of((step + 1) * rounds - 1)[:, 1]], axis=1)
    shape = found.first_place, found.leading_share, found.usual_gap_ns, int(found.passed_ns[-1])
    return counts, StepTimes(counts[-1], step, edges, *shape)


def _marked(search: Search, first: Window, others: Sequence[Callable[[], Window]]) -> dict[int, list[Marked]]:
    def own_regions(window: Window) -> pd.DataFrame:
        regions = window.trace.regions
        return regions[(regions["source"] == "marked") & window.holds(regions["start_ns"].to_numpy())]

    if (regions := own_regions(first)).empty:
        return {}
    if others:
        parts = [regions, *(own_regions(window()) for window in others)]
        names = pd.api.types.union_categoricals([part["name"] for part in parts if len(part)])
        regions = pd.concat([part.drop(columns="name") for part in parts], ignore_index=True).assign(
            name=names
        )
    found: dict[int, list[Marked]] = {}
    for rank, name, likelihood, spans in marked_steps(regions, first.trace.ranks, call_times(first)):
        step = search.kept(len(spans.start), max(len(first.trace.hosts), 1))
        times = StepTimes(len(spans.start), step, np.array([[spans.start[step], spans.end[step]]] * 2))
        found.setdefault(rank, []).append(Marked(name, likelihood, times))
    return found


def own_steps(search: Search, windows: Sequence[Callable[[], Window]]) -> list[OwnSteps]:
    first = windows[0]()
    sites, ranks, seam_ns = Sites.of(first.trace), max(len(first.trace.hosts), 1), first.end_ns
    marked = {} if search.count else _marked(search, first, windows[1:])
    ends = first.trace.ranks
    cut_short = set(ends["rank"][(ends["ended"] != "finalized") | ends["recording_stopped"]])
    found = {rank: OwnSteps(rank, tuple(own)) for rank, own in marked.items()}
    of_ranks = sequences(first, sites, search.ranks)
    if len(windows) > 1:
        of_ranks = joined([*of_ranks, *sequences(last := windows[-1](), sites)], seam_ns, last.start_ns)
        del first, last  # the windows between need their memory
    for calls in of_ranks:
        if detected := _detect(search, calls, windows, sites, ranks, seam_ns):
            is_paused, is_cut_short = calls.is_paused, calls.rank in cut_short
            vote, own = Vote(detected[0], is_cut_short or is_paused), tuple(marked.get(calls.rank, ()))
            found[calls.rank] = OwnSteps(calls.rank, own, vote, is_cut_short and not is_paused, detected[1])
    return list(found.values())
