"""A GPU's part of the graph: launches, the order in each stream, events and syncs."""

import numpy as np
import pandas as pd

from overlaptrace.analysis.device_activity import launched_ns
from overlaptrace.predict.steps import Steps, new_steps, of_rank
from overlaptrace.trace import NONE, SYNC_KINDS, Trace

# How far a GPU's times may stray from the host's.
CLOCK_SLACK_NS = 10_000
# Work that began this long after all that it is known to need was waiting for something else.
LONGEST_LAUNCH_NS = 50_000
# A thread that launches nothing for this long may be waiting for the GPU.
SHORTEST_UNSEEN_SYNC_NS = 200_000


def _in_run(trace: Trace, rows: pd.DataFrame, start: np.ndarray) -> pd.DataFrame:
    """What MPI launches or waits for is part of its calls."""
    begin, end = (of_rank(trace, trace.ranks[edge], rows["rank"]) for edge in ("start_ns", "end_ns"))
    return rows[(start >= begin) & (start < end) & (rows["mpi_call"] == NONE)]


def _work(trace: Trace) -> pd.DataFrame:
    work = trace.device_work.assign(launched=launched_ns(trace.device_work))
    return _in_run(trace, work, work["launched"].to_numpy())


def _calls(trace: Trace, kinds: tuple[str, ...]) -> pd.DataFrame:
    calls = trace.device_calls[trace.device_calls["kind"].isin(kinds)]
    return _in_run(trace, calls, calls["start_ns"].to_numpy())


def device_steps(trace: Trace) -> list[Steps]:
    """Launches, syncs and the work itself. A launch is an instant, since work can start before it returns."""
    work, syncs = _work(trace), _calls(trace, SYNC_KINDS)
    launches = work[work["launch_lane"] != NONE].drop_duplicates(["launch_lane", "launched"])
    at = launches["launched"]
    return [
        new_steps(rank=launches["rank"], lane=launches["launch_lane"], start=at, end=at),
        *(
            new_steps(rank=rows["rank"], lane=rows["lane"], start=rows["start_ns"], end=rows["end_ns"], **own)
            for rows, own in (
                (syncs, {"device_call": syncs.index, "site": syncs["site"]}),
                (work, {"work": work.index, "site": work["site"]}),
            )
        ),
    ]


def _nearest(
    asked: pd.DataFrame, time: str, work: pd.DataFrame, own_time: str, by: str, direction: str = "backward"
) -> pd.DataFrame:
    """`asked` with `found`: the step of the work that is nearest in time, among those with the same `by`."""
    work = work[[by, own_time, "step"]].set_axis([by, "_time", "found"], axis=1).astype(np.int64)
    asked = asked.astype({by: np.int64, time: np.int64}).sort_values(time, kind="stable")
    work = work.sort_values("_time", kind="stable")
    merged = pd.merge_asof(asked, work, left_on=time, right_on="_time", by=by, direction=direction)
    return merged.dropna(subset="found").astype({"found": np.int64}).drop(columns="_time")


def _awaited_streams(trace: Trace, calls: pd.DataFrame, own_stream: bool) -> pd.DataFrame:
    """Each call's `stream`, or NONE for all, and the `cut`: it waits for what was launched by then."""
    event, recorded = calls["event_call"].to_numpy(), trace.device_calls
    stream = calls["stream_lane"].to_numpy() if own_stream else NONE
    cut = np.where(calls["kind"] == "blocking-copy", calls["end_ns"], calls["start_ns"])
    return calls.assign(
        stream=np.where(event != NONE, recorded["stream_lane"].to_numpy()[event], stream),
        cut=np.where(event != NONE, recorded["start_ns"].to_numpy()[event], cut),
    )


def _synced(trace: Trace, steps: pd.DataFrame, work: pd.DataFrame) -> pd.DataFrame:
    rows = steps[steps["device_call"] != NONE]
    syncs = trace.device_calls.iloc[rows["device_call"]].assign(step=rows.index)
    syncs = _awaited_streams(trace, syncs, own_stream=True)[["rank", "step", "stream", "cut", "end_ns"]]
    pairs = syncs.merge(work[["rank", "lane"]].drop_duplicates(), on="rank")
    pairs = _nearest(
        pairs[pairs["stream"].isin([NONE]) | (pairs["stream"] == pairs["lane"])],
        "cut",
        work,
        "launched",
        "lane",
    )
    return pairs[steps["end"].to_numpy()[pairs["found"]] <= pairs["end_ns"] + CLOCK_SLACK_NS]


def _held_by_events(trace: Trace, steps: pd.DataFrame, work: pd.DataFrame) -> pd.DataFrame:
    waits = _awaited_streams(trace, _calls(trace, ("stream-wait",)), own_stream=False)
    waits = waits[["stream", "cut", "start_ns"]].assign(lane=waits["stream_lane"])
    held = _nearest(waits, "start_ns", work, "launched", "lane", "forward").rename(columns={"found": "step"})
    pairs = _nearest(held.assign(lane=held["stream"]), "cut", work, "launched", "lane")
    return pairs[steps["end"].to_numpy()[pairs["found"]] <= steps["start"].to_numpy()[pairs["step"]]]


def _launched_by(steps: pd.DataFrame, work: pd.DataFrame) -> pd.DataFrame:
    """Work whose launch is unknown keeps its distance from the start of its rank."""
    instants = steps[(steps[["call", "device_call", "work"]] == NONE).all(axis=1)]
    launches = work[["step", "launched"]].assign(lane=work["launch_lane"])
    known = _nearest(launches, "launched", instants.assign(step=instants.index), "called", "lane")
    begins = instants[instants["place"] == 0]
    begin = pd.Series(begins.index, begins["rank"])
    unknown = work[~work["step"].isin(known["step"])]
    return pd.concat([known, unknown[["step"]].assign(found=begin.loc[unknown["rank"]].to_numpy())])


def device_order(trace: Trace, steps: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """Rows for Graph.after, and each step's start, which for a sync is when it stopped waiting."""
    start, end, gap = (steps[name].to_numpy() for name in ("start", "end", "gap"))
    on_stream = steps["work"].to_numpy() != NONE
    work = _work(trace).loc[steps["work"][on_stream]].assign(step=np.flatnonzero(on_stream))
    parts = [
        _synced(trace, steps, work),
        _held_by_events(trace, steps, work),
        _launched_by(steps, work),
    ]
    step, earlier = (np.concatenate([part[name] for part in parts]) for name in ("step", "found"))

    # When its own lane let each step begin. A stream's first work waits for nothing in the stream.
    free = np.where(on_stream, start - gap, start)
    free[on_stream & (np.diff(steps["lane"].to_numpy(), prepend=NONE) != 0)] = start.min()
    ready = free.copy()
    np.maximum.at(ready, step, end[earlier])

    # The default stream, and a GPU that is full, hold work back without any event.
    late = work[["step", "rank"]].assign(before=start[on_stream])
    lasting = work[(end > start)[on_stream]]
    late = _nearest(late[(start - ready)[on_stream] > LONGEST_LAUNCH_NS], "before", lasting, "end_ns", "rank")
    late = late[late["before"] - end[late["found"]] < LONGEST_LAUNCH_NS]
    step, earlier = np.r_[step, late["step"]], np.r_[earlier, late["found"]]
    np.maximum.at(ready, step, end[earlier])

    start = np.where(on_stream, start, np.minimum(ready, end))
    held = (end[earlier] == ready[step]) & (ready > free)[step]
    lag = np.where(on_stream, np.maximum(start - ready, 0), 0)
    # The time between two pieces of work in a stream is the GPU's own, like that after a launch.
    queued = np.flatnonzero(on_stream & (np.diff(steps["lane"].to_numpy(), prepend=NONE) == 0))
    step, earlier, held = (
        np.r_[step, queued],
        np.r_[earlier, queued - 1],
        np.r_[held, (ready == free)[queued]],
    )
    lag = np.where(held, lag[step], np.minimum(lag[step], LONGEST_LAUNCH_NS))
    return pd.DataFrame({"step": step, "earlier": earlier, "lag": lag, "held": held}), start


def unseen_syncs(steps: pd.DataFrame) -> pd.DataFrame:
    """Rows for Graph.after. A full queue of launches holds a thread back with no sync in the profile.

    The thread then goes on just after some work has ended. And a profile stops only once its work is done.
    """
    on_stream = steps["work"] != NONE
    work = steps[on_stream].assign(step=steps.index[on_stream])
    is_end = steps["place"] == 2
    paused = steps[
        ~on_stream & (steps["device_call"] == NONE) & (is_end | (steps["gap"] > SHORTEST_UNSEEN_SYNC_NS))
    ]
    paused = paused.assign(step=paused.index, until=paused["start"] + CLOCK_SLACK_NS)
    found = _nearest(paused, "until", work[work["end"] - work["start"] > 2 * CLOCK_SLACK_NS], "end", "rank")
    lag = found["start"] - steps["end"].to_numpy()[found["found"]]
    found = found.assign(earlier=found["found"], lag=lag, held=True)
    follows = (lag < found["gap"]) & ((lag < LONGEST_LAUNCH_NS) | (found["place"] == 2))
    return found.loc[follows, ["step", "earlier", "lag", "held"]]
