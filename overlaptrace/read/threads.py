"""What a rank's threads did, from its threads file: their states, samples and unsampled CPU time."""

from dataclasses import dataclass, field

import numpy as np

from overlaptrace.arrays.columns import Columns, concatenate, find_sorted, group_numbers, select
from overlaptrace.read import format as fmt
from overlaptrace.read.picks import Picks
from overlaptrace.read.threads_file import Kind, ThreadsFile, read_threads_file
from overlaptrace.record.folder import threads_name
from overlaptrace.trace import NONE, THREAD_STATES

RUNNING, ASLEEP, QUEUED, JOINING, MAYBE_JOINING = range(len(THREAD_STATES))


@dataclass(frozen=True)
class DecodedThreads:
    recording: str  # one of THREAD_RECORDINGS
    tables: dict[str, Columns] = field(default_factory=dict)
    problem: str = ""  # expected of a rank that did not finalize


def _numbers(records: np.ndarray, lanes: dict[int, int], lane_count: int) -> np.ndarray:
    """The `thread` of each. Threads that had one slot, like those that had one lane, never lived at once."""
    tids = np.array(sorted(lanes), np.int64)
    lane = np.array([*map(lanes.get, tids.tolist()), NONE])[find_sorted(tids, records["tid"])]
    return np.where(lane != NONE, lane, lane_count + records["slot"].astype(np.int32)).astype(np.int32)


def _states(spans: np.ndarray, thread: np.ndarray) -> Columns:
    """Within a span a thread runs, sleeps and waits for a core, in that order."""
    end = spans["time"][:, None] + spans["values"].cumsum(axis=1)
    return {
        "thread": thread.repeat(3),
        "state": np.tile(np.array([RUNNING, ASLEEP, QUEUED], np.int8), len(spans)),
        "start_ns": (end - spans["values"]).ravel(),
        "end_ns": end.ravel(),
    }


def _name_joins(states: Columns, looks: np.ndarray, main: int, helper_exits: np.ndarray) -> None:
    """A sleep of the main thread is a join if another thread saw it on a futex.

    Looks are rationed. A sleep in which a helper left a call and did not look is taken to be like the
    last one that was seen.
    """
    rows = np.flatnonzero((states["thread"] == main) & (states["state"] == ASLEEP))
    looks = looks[looks["flags"] != RUNNING]
    if not len(rows) or not len(looks):
        return
    looks, helper_exits = looks[np.argsort(looks["time"], kind="stable")], np.sort(helper_exits)
    start, end = states["start_ns"][rows], states["end_ns"][rows]
    before_end = np.searchsorted(looks["time"], end)
    seen = before_end > np.searchsorted(looks["time"], start)
    had_exit = np.searchsorted(helper_exits, end) > np.searchsorted(helper_exits, start)
    states["state"][rows[(seen | had_exit) & (looks["flags"][np.maximum(before_end - 1, 0)] == JOINING)]] = (
        JOINING
    )


def _joins_between_looks(looks: np.ndarray, main: int) -> Columns:
    """With no record of when the main thread slept, it joined for sure only between two looks that say so."""
    joining = (looks["flags"] == JOINING).astype(np.int8) + (looks["values"][:, 1] == JOINING)
    looks, joining = looks[joining > 0], joining[joining > 0]
    return {
        "thread": np.full(len(looks), main, np.int32),
        "state": np.where(joining == 2, JOINING, MAYBE_JOINING).astype(np.int8),
        "start_ns": looks["values"][:, 0],
        "end_ns": looks["time"],
    }


def _within(table: Columns, lifetime_ns: tuple[int, int]) -> Columns:
    table = table | {edge: table[edge].clip(*lifetime_ns) for edge in ("start_ns", "end_ns")}
    return select(table, np.flatnonzero(table["end_ns"] > table["start_ns"]))


def _addresses(file: ThreadsFile, module: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """Each as its module's path and build identifier, and the offset."""
    _, first, number = np.unique(group_numbers(module, offset), return_index=True, return_inverse=True)
    distinct = zip(module[first].tolist(), offset[first].tolist(), strict=True)
    return np.fromiter(((*file.modules[own], at) for own, at in distinct), object, len(first))[number]


def _tables(
    file: ThreadsFile,
    lanes: dict[int, int],
    lane_count: int,
    main: int,
    helper_exits: np.ndarray,
    lifetime_ns: tuple[int, int],
) -> dict[str, Columns]:
    spans, samples, looks, unsampled = map(file.of, (Kind.SPAN, Kind.SAMPLE, Kind.LOOK, Kind.UNSAMPLED))
    states = _within(_states(spans, _numbers(spans, lanes, lane_count)), lifetime_ns)
    if file.sampled:
        _name_joins(states, looks, main, helper_exits)
    else:
        states = concatenate([states, _within(_joins_between_looks(looks, main), lifetime_ns)])
    samples = samples[(samples["time"] >= lifetime_ns[0]) & (samples["time"] <= lifetime_ns[1])]
    lengths, cpu_ns, _ = unsampled["values"].T
    return {
        "thread_states": states,
        "samples": {
            "thread": _numbers(samples, lanes, lane_count),
            "time_ns": samples["time"],
            "cpu_ns": samples["values"][:, 2],
            "address": _addresses(file, *samples["values"][:, :2].T),
        },
        "unsampled": _within(
            {"start_ns": unsampled["time"], "end_ns": unsampled["time"] + lengths, "cpu_ns": cpu_ns},
            lifetime_ns,
        ),
    }


def decode_threads(
    picks: Picks, facts: dict[str, str], lanes: dict[int, int], main: int, lifetime_ns: tuple[int, int]
) -> DecodedThreads:
    """`lanes` gives the lane of each thread that has one, by the kernel's number."""
    if "threads_file" not in facts:
        return DecodedThreads("none")
    head = picks.threads[0].header
    path = head.path.with_name(threads_name(head.run, head.process))
    try:
        file = read_threads_file(path, head.summary_path)
    except OSError as error:
        problem = f"{path}, the record of a rank's threads, cannot be read ({error.strerror})."
        return DecodedThreads("none", problem=problem)
    problem = "" if file.whole else f"{path} is truncated or damaged; the records before that were read."
    if not len(file.records):
        return DecodedThreads("none", problem=problem)
    exits = picks.rows(fmt.Kind.SLOW)
    helper_exits = picks.times("large", exits[picks.lane[exits] != main])
    tables = _tables(file, lanes, len(picks.threads), main, helper_exits, lifetime_ns)
    return DecodedThreads("sampled" if file.sampled else "timed", tables, problem)
