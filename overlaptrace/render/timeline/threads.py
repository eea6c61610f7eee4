"""What each thread did, on the ranks that have several. The strip says it all of a lone thread."""

import numpy as np
import pandas as pd

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.threads import ThreadStates, nearest_is_flagged
from overlaptrace.arrays.intervals import NOTHING, Intervals
from overlaptrace.trace import NONE

# "running" is for a thread with no samples, which may have worked or spun.
STATES = ("working", "spinning", "in MPI", "running", "no CPU", "asleep", "waiting for a thread")
# A thread that ran for less of the time than this, and never called MPI, gets no lane.
_LEAST_SHARE = 0.01


def _shown(evidence: Evidence, states: ThreadStates) -> pd.DataFrame:
    """rank and thread."""
    table, lanes = evidence.trace.thread_states, evidence.trace.lanes
    length = table["end_ns"] - table["start_ns"]
    rows = table.assign(ran=length * (table["state"] == "running"), length=length, main=states.is_main)
    each = rows.groupby(["rank", "thread"], as_index=False).agg(
        {"ran": "sum", "length": "sum", "main": "any"}
    )
    with_lane = each["thread"] < each["rank"].map(lanes["rank"][lanes["kind"] == "thread"].value_counts())
    each = each[with_lane | (each["ran"] >= _LEAST_SHARE * each.groupby("rank")["length"].transform("max"))]
    return each[each["rank"].isin(each["rank"][~each["main"]])]


def _commonest(time: np.ndarray, function: np.ndarray, stretches: Intervals) -> np.ndarray:
    """For each stretch: the function with most of the samples in it, or NONE."""
    samples = pd.DataFrame({"row": stretches.holding(time), "function": function})
    top = samples[samples["row"] != NONE].value_counts().reset_index().drop_duplicates("row")
    found = np.full(len(stretches.start), NONE)
    found[top["row"].to_numpy()] = top["function"]
    return found


def _of_thread(evidence: Evidence, states: ThreadStates, number: int, ranks: pd.Series) -> list[pd.DataFrame]:
    trace, activity, axis = evidence.trace, evidence.activity, evidence.activity.axis
    rows = states.of(number) & trace.thread_states["rank"].isin(ranks).to_numpy()
    is_own = states.of_lane[evidence.calls.lane] == number
    running, in_mpi = (
        states.time(rows, "running"),
        Intervals.union(activity.call_start[is_own], activity.call_end[is_own]),
    )
    samples = trace.samples[trace.samples["thread"] == number].sort_values(["rank", "time_ns"])
    time, at_work = axis.at(samples["rank"], samples["time_ns"]), ~samples["spinning"].to_numpy()
    # The account's own judgement holds where it made one: of a main thread, and of others during MPI calls.
    main = states.time(rows & states.is_main, "running")
    by_samples = nearest_is_flagged(axis, time, at_work) if len(time) else NOTHING
    work = (main - activity.threads.main_held) | (by_samples - activity.in_calls - main)
    work = ((work | activity.threads.work_by_thread.get(number, NOTHING)) & running) - in_mpi
    is_judged = main | axis.intervals(trace.ranks[trace.ranks["rank"].isin(samples["rank"].unique())])
    rest = running - work - in_mpi
    times = (
        *(work, rest & is_judged, running & in_mpi, rest - is_judged),
        *(states.time(rows, *own) for own in (["queued"], ["asleep", "maybe-joining"], ["joining"])),
    )
    functions = _commonest(time[at_work], samples["function"].cat.codes.to_numpy()[at_work], work)
    return [
        axis.table(own.start, own.end).assign(thread=number, state=code, function=NONE if code else functions)
        for code, own in enumerate(times)
    ]


def thread_table(evidence: Evidence) -> pd.DataFrame:
    """rank, thread, state, function (with most of its samples), start_ns, end_ns. Disjoint by thread."""
    trace, states = evidence.trace, ThreadStates(evidence.trace, evidence.activity.axis)
    parts = [evidence.activity.axis.table(NOTHING.start, NOTHING.end).assign(thread=0, state=0, function=0)]
    for number, ranks in _shown(evidence, states).groupby("thread")["rank"]:
        parts += _of_thread(evidence, states, int(number), ranks)
    table = pd.concat(parts, ignore_index=True)
    function = pd.Categorical.from_codes(table["function"], trace.samples["function"].cat.categories)
    state = pd.Categorical.from_codes(table["state"], pd.Index(STATES))
    return table.assign(state=state, function=function.remove_unused_categories())
