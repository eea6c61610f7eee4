"""The dependency graph of a run: steps on threads and streams, tied by messages, collectives and syncs."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.intervals import Intervals
from overlaptrace.analysis.lifetimes import LARGE_BYTES
from overlaptrace.analysis.peers import latest_in_group
from overlaptrace.arrays import scattered
from overlaptrace.predict import steps as kinds
from overlaptrace.predict.steps import call_steps, main_lanes, markers, pause_steps
from overlaptrace.predict.streams import device_order, device_steps
from overlaptrace.predict.threads import hand_overs, join_steps, work_beside
from overlaptrace.read.columns import group_numbers
from overlaptrace.trace import NONE, Trace

# What an operation is to the graph. UNTIED ones have no known peer: one-sided, file access, unmatched.
UNTIED, SEND, RECEIVE, PROBE, COLLECTIVE = range(5)
# In Graph.needs: every rank of the collective.
EVERYONE = -2

_FROM_ROOT = re.compile(r"MPI_I?(bcast|scatterv?)(_init)?$", re.IGNORECASE)
_TO_ROOT = re.compile(r"MPI_I?(reduce|gatherv?)(_init)?$", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Graph:
    """Times are nanoseconds on the trace's clock."""

    evidence: Evidence
    # In order of lane, then of time: the columns of steps.new_steps; `gap`, the lane's own work before; and
    # `beside`, the work that other threads do from the step's start, and that the lane needs to go on.
    steps: pd.DataFrame
    # `step` starts `lag` or more after `earlier` has ended. `held`: in the run, that is what it waited for.
    after: pd.DataFrame
    # The steps that begin and end each rank, in the order of Trace.ranks.
    first: np.ndarray
    last: np.ndarray

    # The rest have a value for each row of Trace.operations.
    role: np.ndarray
    post_step: np.ndarray
    complete_step: np.ndarray
    # The operation whose post it cannot finish without: the other end, a root, EVERYONE or NONE.
    needs: np.ndarray
    # Of one that a Test between pieces of work completed: the next step that is no such Test. Else NONE.
    deadline_step: np.ndarray

    @property
    def trace(self) -> Trace:
        return self.evidence.trace

    @cached_property
    def columns(self) -> dict[str, np.ndarray]:
        return {name: values.to_numpy() for name, values in self.steps.items()}

    def column(self, name: str) -> np.ndarray:
        return self.columns[name]

    @cached_property
    def rank(self) -> np.ndarray:
        return self.evidence.column("rank").astype(np.int64)

    @property
    def size(self) -> np.ndarray:
        return self.evidence.life.size

    @property
    def inter_node(self) -> np.ndarray:
        return self.evidence.life.inter_node

    @cached_property
    def collective(self) -> np.ndarray:
        """Numbers the tied collectives from 0. NONE for other operations."""
        rows = np.flatnonzero(self.role == COLLECTIVE)
        return scattered(rows, group_numbers(self.evidence.column("collective")[rows]), len(self.role), NONE)

    @cached_property
    def pair(self) -> np.ndarray:
        """Numbers the messages' senders and receivers from 0. NONE for other operations."""
        sends = np.flatnonzero(self.role == SEND)
        number = group_numbers(self.rank[sends], self.rank[self.needs[sends]])
        return scattered(np.r_[sends, self.needs[sends]], np.r_[number, number], len(self.role), NONE)

    @cached_property
    def bulk(self) -> np.ndarray:
        """Operations whose time goes by their bytes."""
        return (self.evidence.life.size >= LARGE_BYTES) & (self.role != UNTIED)

    @cached_property
    def recorded(self) -> "Times":
        return Times(self.column("start").astype(float), self.column("end").astype(float))

    def awaited(self, values: np.ndarray) -> np.ndarray:
        """For each step, the sum over the operations that it completes."""
        return np.bincount(self.complete_step + 1, values, len(self.steps) + 1)[1:]

    def awaits(self, flags: np.ndarray) -> np.ndarray:
        """For each step, whether it completes any of the flagged operations."""
        return self.awaited(flags) > 0

    @cached_property
    def _run_edges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The starts and then the ends of the run's stretches, each between two moments of a main thread.

        Gives both, as positions among all steps' starts and then ends, and the way from one to the other.
        """
        activity, count = self.evidence.activity, len(self.steps)
        main = np.flatnonzero(np.isin(self.column("lane"), main_lanes(self.trace)))
        main = main[np.argsort(self.column("rank")[main], kind="stable")]
        moments = np.column_stack([main, main + count]).ravel()
        time = np.r_[self.column("start"), self.column("end")][moments]
        time = activity.axis.at(self.column("rank")[moments % count], time)
        edges = np.r_[activity.run.start, activity.run.end]
        before = np.searchsorted(time, edges, "right") - 1
        after = np.minimum(before + 1, len(time) - 1)
        way = (edges - time[before]) / np.maximum(time[after] - time[before], 1)
        return moments[before], moments[after], way

    def length_ns(self, times: "Times") -> float:
        """How long any rank is between MPI_Init and MPI_Finalize, without pauses and unselected time."""
        (before, after, way), moments = self._run_edges, np.r_[times.start, times.end]
        edges = moments[before] + way * (moments[after] - moments[before])
        run = Intervals.union(*np.split(edges, 2))
        return float((run.end - run.start).sum())


@dataclass(frozen=True)
class Times:
    """When each step started and ended, in the run or in a replay."""

    start: np.ndarray
    end: np.ndarray


def _in_order(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """Steps of a lane never overlap. The first and the last part stay first and last on their lanes."""
    place = [0, *[1] * (len(parts) - 2), 2]
    steps = pd.concat([part.assign(place=n) for part, n in zip(parts, place, strict=True) if len(part)])
    steps = steps.astype({"rank": np.int64, "lane": np.int64, "start": np.int64, "end": np.int64})
    steps = steps.sort_values(["lane", "place", "start", "end"], kind="stable", ignore_index=True)
    end = steps.groupby("lane")["end"].cummax()
    before = end.groupby(steps["lane"]).shift().fillna(steps["start"]).astype(np.int64)
    start = np.maximum(steps["start"], before)
    return steps.assign(called=steps["start"], start=start, end=end, gap=start - before)


def _collective_needs(evidence: Evidence, rows: np.ndarray) -> np.ndarray:
    """As MPI defines each collective, but never a rank that arrived after this one had left."""
    number, rank, root, post, complete = (
        evidence.column(name)[rows] for name in ("collective", "rank", "peer", "post_ns", "complete_ns")
    )
    function = evidence.trace.operations["function"].iloc[rows].astype(str)
    from_root, to_root = (function.str.match(pattern).to_numpy(bool) for pattern in (_FROM_ROOT, _TO_ROOT))
    root_row = pd.Series(np.where(rank == root, rows, NONE)).groupby(number).transform("max").to_numpy()
    rooted, is_root = (from_root | to_root) & (root_row != NONE), root_row == rows
    # A large message holds its sender up too.
    only_gives = rooted & (is_root == from_root) & (evidence.life.size[rows] < LARGE_BYTES)

    all_came = pd.Series(post).groupby(number).transform("max").to_numpy() <= complete
    latest = latest_in_group(number, post, complete)
    needs = np.where(all_came, EVERYONE, np.where(latest != NONE, rows[latest], NONE))
    root_came = evidence.column("post_ns")[root_row] <= complete
    needs = np.where(rooted & ~is_root, np.where(root_came, root_row, NONE), needs)
    return np.where(only_gives | (needs == rows), NONE, needs)


def _roles(evidence: Evidence, post_step: np.ndarray) -> np.ndarray:
    life, operations = evidence.life, evidence.trace.operations
    partner = evidence.column("partner")
    usable = life.communicates & (post_step != NONE) & (operations["state"] != "pending").to_numpy()
    usable |= life.communicates & (post_step != NONE) & life.is_send
    met = usable & (partner != NONE) & usable[partner]
    is_probe = (operations["kind"] == "probe").to_numpy()
    return np.select(
        [
            met & life.is_send,
            met & life.is_receive,
            met & is_probe & (partner[partner] != NONE) & usable[partner[partner]],
            usable & life.is_collective & (evidence.column("collective") != NONE),
        ],
        [SEND, RECEIVE, PROBE, COLLECTIVE],
        UNTIED,
    )


def _deadlines(steps: pd.DataFrame, complete_step: np.ndarray) -> np.ndarray:
    polls = steps["between_work"].to_numpy() & steps["kind"].isin([kinds.POLL, kinds.POLLED_WORK]).to_numpy()
    lane, rows = steps["lane"].to_numpy(), np.arange(len(steps))
    ends_polling = ~polls | (np.diff(lane, append=NONE) != 0)
    following = np.minimum.accumulate(np.where(ends_polling, rows, len(rows))[::-1])[::-1]
    return np.where((complete_step != NONE) & polls[complete_step], following[complete_step], NONE)


def _with_dependencies(evidence: Evidence, steps: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    trace = evidence.trace
    on_stream = steps["work"].to_numpy() != NONE
    on_main = np.isin(steps["lane"], main_lanes(trace))
    after = pd.DataFrame({"step": [NONE], "earlier": NONE, "lag": 0, "held": False})[:0]
    beside, awaited = work_beside(evidence, steps, on_main)
    gap = np.where(on_stream, 0, np.maximum(steps["gap"] - steps["joining"] - np.roll(awaited, 1), 0))
    if (on_helper := ~on_main & ~on_stream).any():
        after = hand_overs(steps, on_main, on_helper)
        gap[after["step"][on_helper[after["step"]]]] = 0
    if on_stream.any():
        begins = steps[steps["place"] == 0]
        ordered, start = device_order(trace, steps, pd.Series(begins.index, begins["rank"]))
        after, steps = pd.concat([after, ordered], ignore_index=True), steps.assign(start=start)
    return steps.assign(gap=gap, beside=beside + awaited), after


def build(evidence: Evidence) -> Graph:
    trace = evidence.trace
    on_device = device_steps(trace) if len(trace.device_work) else []
    calls = call_steps(evidence)
    inside = [calls, pause_steps(evidence, calls), join_steps(evidence, calls), *on_device]
    steps = _in_order([markers(trace, "start_ns"), *inside, markers(trace, "end_ns")])
    steps, after = _with_dependencies(evidence, steps)

    step_of_call = np.full(len(trace.calls) + 1, NONE)
    step_of_call[steps["call"]] = steps.index
    step_of_call[NONE] = NONE
    post_step, complete_step = (
        step_of_call[evidence.column(name)] for name in ("post_call", "complete_call")
    )
    complete_step[(trace.operations["state"] != "complete").to_numpy()] = NONE
    role = _roles(evidence, post_step)
    needs = np.where(role != UNTIED, evidence.column("partner"), NONE).astype(np.int64)
    if len(collectives := np.flatnonzero(role == COLLECTIVE)):
        needs[collectives] = _collective_needs(evidence, collectives)

    tied, untied = np.zeros((2, len(steps) + 1), bool)
    # A blocking file access is its step's own cost.
    own_cost = (trace.operations["kind"] == "io").to_numpy() & ~evidence.life.nonblocking
    tied[complete_step[role != UNTIED]] = untied[complete_step[(role == UNTIED) & ~own_cost]] = True
    opaque = (steps["kind"] == kinds.WAIT) & (untied | ~tied)[:-1]
    steps = steps.assign(kind=np.where(opaque, kinds.OPAQUE, steps["kind"]))
    complete_step[role == UNTIED] = NONE

    first, last = (steps[steps["place"] == place].sort_values("rank").index.to_numpy() for place in (0, 2))
    deadlines = _deadlines(steps, complete_step)
    steps = steps.drop(columns=["place", "called"])
    return Graph(evidence, steps, after, first, last, role, post_step, complete_step, needs, deadlines)
