"""The dependency graph of a run: steps on threads and streams, tied by messages, collectives and syncs."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.lifetimes import lacks_members
from overlaptrace.analysis.thresholds import LARGE_BYTES
from overlaptrace.arrays import flags_at, scattered, starts_run
from overlaptrace.arrays.columns import group_numbers
from overlaptrace.predict import collective_kernels
from overlaptrace.predict.steps import (
    OPAQUE,
    POLL,
    POLLED_WORK,
    WAIT,
    Steps,
    call_steps,
    latest_end,
    markers,
    on_main,
    pause_steps,
)
from overlaptrace.predict.streams import device_order, device_steps, unseen_syncs
from overlaptrace.predict.threads import hand_overs, join_steps, work_beside
from overlaptrace.trace import NONE, Trace
from overlaptrace.trace.arrays import Arrays

# What an operation is to the graph. UNTIED ones have no known peer: one-sided, file access, unmatched.
UNTIED, SEND, RECEIVE, PROBE, COLLECTIVE = range(5)
# In Graph.needs: every rank of the collective. kinds.h has the same numbers.
EVERYONE = -2


@dataclass(frozen=True, eq=False)
class Graph:
    """Times are nanoseconds on the trace's clock."""

    evidence: Evidence
    # In order of lane, then of time: the columns of steps.new_steps; `gap`, the lane's own work before; and
    # `beside`, the work that other threads do from the step's start, and that the lane needs to go on.
    steps: Arrays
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
    def rank(self) -> np.ndarray:
        return self.evidence.operations.rank.astype(np.int64)

    @property
    def size(self) -> np.ndarray:
        return self.evidence.lifetimes.size

    @property
    def inter_node(self) -> np.ndarray:
        return self.evidence.lifetimes.inter_node

    @property
    def over_tcp(self) -> np.ndarray:
        return self.evidence.movement.through_kernel

    @cached_property
    def bulk(self) -> np.ndarray:
        """Operations whose time goes by their bytes."""
        return (self.size >= LARGE_BYTES) & (self.role != UNTIED)

    @cached_property
    def takes_bulk(self) -> np.ndarray:
        return self.bulk & ((self.role == RECEIVE) | (self.role == COLLECTIVE)) & (self.complete_step != NONE)

    @cached_property
    def sends(self) -> np.ndarray:
        """Their rows."""
        return np.flatnonzero(self.role == SEND)

    @cached_property
    def collective(self) -> np.ndarray:
        """Numbers the tied collectives from 0. NONE for other operations."""
        rows = np.flatnonzero(self.role == COLLECTIVE)
        return scattered(rows, group_numbers(self.evidence.operations.collective[rows]), len(self.role), NONE)

    @cached_property
    def pair(self) -> np.ndarray:
        """Numbers the messages' pairs of sender and receiver from 0. NONE for other operations."""
        receives = self.needs[self.sends]
        number = group_numbers(self.rank[self.sends], self.rank[receives])
        return scattered(np.r_[self.sends, receives], np.r_[number, number], len(self.role), NONE)

    @cached_property
    def alike(self) -> np.ndarray:
        """The same number for operations of one line, size class, scope and role."""
        return group_numbers(
            self.steps.site[self.post_step],
            self.evidence.lifetimes.size_class,
            self.inter_node,
            self.role,
        )

    @cached_property
    def syncs_window(self) -> np.ndarray:
        """For each step."""
        calls = self.evidence.calls
        names = [name for name in calls.names("function") if name.startswith("MPI_Win_")]
        return self.steps_of(np.flatnonzero(calls.has("function", *names)))

    def at_either_end(self, flags: np.ndarray) -> np.ndarray:
        """These operations, and the other ends of those that are messages."""
        return flags | flags_at(self.needs[flags & (self.pair != NONE)], len(flags))

    @cached_property
    def recorded(self) -> "Times":
        return Times(self.steps.start.astype(float), self.steps.end.astype(float))

    def awaited(self, values: np.ndarray) -> np.ndarray:
        """For each step, the sum over the operations that it completes."""
        return np.bincount(self.complete_step + 1, values, len(self.steps) + 1)[1:]

    def waiting_ns(self, rows: np.ndarray, since: np.ndarray) -> np.ndarray:
        """The account's waiting in these steps, from a time in each to its end."""
        axis, rank = self.evidence.activity.axis, self.steps.rank[rows]
        return self.evidence.exposure.waiting.within(
            axis.at(rank, since), axis.at(rank, self.steps.end[rows])
        )

    def steps_of(self, calls: np.ndarray) -> np.ndarray:
        """Flags the steps of these rows of Trace.calls."""
        return np.hstack((flags_at(calls, len(self.trace.calls)), False))[self.steps.call]

    def awaits(self, flags: np.ndarray) -> np.ndarray:
        """For each step, whether it completes any of the flagged operations."""
        return flags_at(self.complete_step[flags], len(self.steps))


@dataclass(frozen=True)
class Times:
    """When each step started and ended, in the run or in a replay."""

    start: np.ndarray
    end: np.ndarray


def function_matches(trace: Trace, pattern: str) -> np.ndarray:
    """For each operation: whether its function's name has this pattern, in any case."""
    function = trace.operations["function"].array
    matches = [bool(re.search(pattern, name, re.IGNORECASE)) for name in function.categories]
    return np.array([*matches, False])[function.codes]


def largest_in_group(group: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each row. Groups are numbered from 0."""
    largest = scattered(group, values, group.max(initial=0) + 1)
    np.maximum.at(largest, group, values)
    return largest[group]


def _in_order(begins: Steps, inside: list[Steps], ends: Steps) -> Steps:
    """Steps of a lane never overlap. `place` is 0 for `begins`, which come first there, and 2 for `ends`."""
    steps = {name: np.concatenate([part[name] for part in (begins, *inside, ends)]) for name in begins}
    ranks = len(begins["lane"])
    steps["place"] = np.repeat(np.arange(3, dtype=np.int8), [ranks, len(steps["lane"]) - 2 * ranks, ranks])
    # Calls come in order, so only other steps among them need their times compared.
    times = (steps["end"], steps["start"]) * any(len(part["lane"]) for part in inside[1:])
    order = np.lexsort((*times, 3 * steps["lane"] + steps["place"]))
    steps = {name: values[order] for name, values in steps.items()}
    end = latest_end(steps["lane"], steps["end"])
    before = np.where(starts_run(steps["lane"]), steps["start"], np.roll(end, 1))
    start = np.maximum(steps["start"], before)
    return steps | {"called": steps["start"], "start": start, "end": end, "gap": start - before}


def _collective_needs(evidence: Evidence, role: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """As MPI defines each collective, but never a rank that arrived after this one had left."""
    number, rank, root, post, complete = (
        evidence.operations[name][rows] for name in ("collective", "rank", "peer", "post_ns", "complete_ns")
    )
    from_root, to_root = (
        function_matches(evidence.trace, f"^MPI_I?({names})(_init)?$")[rows]
        for names in ("bcast|scatterv?", "reduce|gatherv?")
    )
    number = group_numbers(number)
    root_row = largest_in_group(number, np.where(rank == root, rows, NONE))
    rooted, is_root = (from_root | to_root) & (root_row != NONE), root_row == rows
    # A large message holds its sender up too.
    only_gives = rooted & (is_root == from_root) & (evidence.lifetimes.size[rows] < LARGE_BYTES)

    last_in_time = evidence.lifetimes.awaited[rows]
    needs = np.where((last_in_time != NONE) & (role[last_in_time] == COLLECTIVE), last_in_time, NONE)
    needs = np.where(largest_in_group(number, post) <= complete, EVERYONE, needs)
    root_came = evidence.operations.post_ns[root_row] <= complete
    needs = np.where(rooted & ~is_root, np.where(root_came, root_row, NONE), needs)
    return np.where(only_gives, NONE, needs)


def _roles(evidence: Evidence, post_step: np.ndarray) -> np.ndarray:
    """A replay relies on the two ends of a tied message naming each other."""
    lifetimes, operations, partner = evidence.lifetimes, evidence.operations, evidence.operations.partner
    usable = lifetimes.communicates & (post_step != NONE)
    usable &= lifetimes.is_send | ~operations.has("state", "pending")
    sends = np.flatnonzero(usable & lifetimes.is_send & (partner != NONE))
    receives = partner[sends]
    met = (usable & lifetimes.is_receive)[receives] & (partner[receives] == sends)
    role = np.full(len(partner), UNTIED, np.int8)
    role[sends[met]], role[receives[met]] = SEND, RECEIVE
    role[usable & operations.has("kind", "probe") & (partner != NONE) & (role[partner] == SEND)] = PROBE
    # Where a rank is missing, as at the edge of a sample, the wait for it would pass for the call's own cost.
    rows = np.flatnonzero(usable & lifetimes.is_collective & (evidence.operations.collective != NONE))
    role[rows[~lacks_members(evidence.trace, rows)]] = COLLECTIVE
    return role


def next_flagged(flags: np.ndarray, lane: np.ndarray) -> np.ndarray:
    """For each step: itself or the next of its lane that is flagged, or else the lane's last."""
    rows = np.flatnonzero(flags | np.roll(starts_run(lane), -1))
    return rows.repeat(np.diff(rows, prepend=-1))


def _deadlines(steps: Steps, complete_step: np.ndarray) -> np.ndarray:
    polls = steps["between_work"] & ((steps["kind"] == POLL) | (steps["kind"] == POLLED_WORK))
    return np.hstack((np.where(polls, next_flagged(~polls, steps["lane"]), NONE), NONE))[complete_step]


def _with_dependencies(evidence: Evidence, steps: Steps) -> tuple[Steps, pd.DataFrame]:
    on_stream, is_main = steps["work"] != NONE, on_main(evidence.trace, steps["lane"])
    after = pd.DataFrame({"step": [NONE], "earlier": NONE, "lag": 0, "held": False})[:0]
    beside, awaited = work_beside(evidence, steps, is_main)
    gap = np.where(on_stream, 0, np.maximum(steps["gap"] - steps["joining"] - np.roll(awaited, 1), 0))
    if (is_helper := ~is_main & ~on_stream).any():
        after = hand_overs(evidence, steps, is_main, is_helper)
        gap[after["step"][is_helper[after["step"]]]] = 0
    if on_stream.any():
        ordered, start = device_order(evidence.trace, pd.DataFrame(steps, copy=False))
        after, steps = pd.concat([after, ordered], ignore_index=True), steps | {"start": start}
        if evidence.trace.is_of_kernels_alone:
            syncs = unseen_syncs(pd.DataFrame(steps, copy=False))
            after = pd.concat([after[~after["step"].isin(syncs["step"])], syncs], ignore_index=True)
            gap[syncs["step"]] = 0
    return collective_kernels.tied(evidence.trace, steps | {"gap": gap, "beside": beside + awaited}, after)


def build(evidence: Evidence) -> Graph:
    trace = evidence.trace
    on_device = device_steps(trace) if len(trace.device_work) else []
    calls = call_steps(evidence)
    inside = [calls, pause_steps(evidence, calls), join_steps(evidence, calls), *on_device]
    steps = _in_order(markers(trace, "start_ns"), inside, markers(trace, "end_ns"))
    steps, after = _with_dependencies(evidence, steps)
    place, count = steps.pop("place"), len(steps.pop("called"))

    step_of_call = scattered(steps["call"], np.arange(count), len(trace.calls) + 1, NONE)
    step_of_call[NONE] = NONE
    post_step = step_of_call[evidence.lifetimes.ready_call]
    complete_step = step_of_call[evidence.operations.complete_call]
    complete_step[~trace.arrays.operations.has("state", "complete")] = NONE
    role = _roles(evidence, post_step)
    needs = np.where(role != UNTIED, evidence.operations.partner, NONE).astype(np.int64)
    if len(collectives := np.flatnonzero(role == COLLECTIVE)):
        needs[collectives] = _collective_needs(evidence, role, collectives)

    # A blocking file access is its step's own cost.
    own_cost = trace.arrays.operations.has("kind", "io") & ~evidence.lifetimes.nonblocking
    tied, untied = (
        flags_at(complete_step[own], count) for own in (role != UNTIED, (role == UNTIED) & ~own_cost)
    )
    steps["kind"][(steps["kind"] == WAIT) & (untied | ~tied)] = OPAQUE
    complete_step[role == UNTIED] = NONE

    first, last = (np.flatnonzero(place == edge) for edge in (0, 2))
    first, last = (rows[np.argsort(steps["rank"][rows])] for rows in (first, last))
    table, deadlines = Arrays(pd.DataFrame(steps, copy=False)), _deadlines(steps, complete_step)
    return Graph(evidence, table, after, first, last, role, post_step, complete_step, needs, deadlines)
