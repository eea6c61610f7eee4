"""Landings from the GPU's own record: the copies that delivered each receive."""

import dataclasses

import numpy as np
import pandas as pd

from overlaptrace.analysis.activity import Activity
from overlaptrace.analysis.landings import Landings
from overlaptrace.analysis.movement import cpu_ns
from overlaptrace.analysis.thresholds import LEAST_COVERED, MOSTLY_COVERED, WITHIN_CALL
from overlaptrace.trace import NONE, SYNC_KINDS, Trace


def with_device_copies(
    landed: Landings, trace: Trace, activity: Activity, deliveries: pd.DataFrame
) -> Landings:
    """A copy counts for the call that launched it. One that a post left running moved in the background."""
    if deliveries.empty:
        return landed
    copies = trace.device_work.iloc[deliveries["copy"]]
    operation, call = deliveries["operation"].to_numpy(), copies["mpi_call"].to_numpy()
    rank, size = (trace.operations[name].to_numpy()[operation] for name in ("rank", "bytes"))
    start, end = (copies[edge].to_numpy() for edge in ("start_ns", "end_ns"))
    # A folded row spans many polls, none of which carried anything.
    single = (call != NONE) & (trace.arrays.calls.count[call] == 1)
    within = single & (trace.arrays.calls.end_ns[call] >= start + WITHIN_CALL * (end - start))
    # A call that was descheduled also outlasts its copy. One that waited made a sync, or spun on the CPU.
    syncs = trace.device_calls["mpi_call"][trace.device_calls["kind"].isin(SYNC_KINDS)]
    within &= np.isin(call, syncs) | (cpu_ns(trace.arrays.calls, call) >= (end - start) / 2)
    later = (call != NONE) & (trace.calls["role"] != "post").to_numpy()[call]
    share = deliveries["bytes"].to_numpy() / np.maximum(size, 1)
    pieces = pd.DataFrame(
        {
            "operation": operation,
            "start": activity.axis.at(rank, start),
            "end": activity.axis.at(rank, end),
            "carrier": np.where(within, call, NONE),
            "covered": share,
            "in_posts": share * (within & ~later),
            "in_later_calls": share * later,
            "between_calls": share * (~within & ~later),
        }
    ).sort_values(["operation", "start"])
    follows = pieces["operation"].duplicated().to_numpy()
    stalled = activity.work.within(np.roll(pieces["end"], 1), pieces["start"].to_numpy()) * follows
    pieces = pieces.assign(
        stalled_ns=stalled, resumed=np.where(stalled > 0, pieces["start"], np.iinfo(np.int64).max)
    )

    each, shares = pieces.groupby("operation"), ["in_posts", "in_later_calls", "between_calls"]
    found = each.agg({"start": "min", "end": "max", "carrier": "max", "resumed": "min", "stalled_ns": "sum"})
    # The rounding of pandas' own sums depends on the other groups.
    found = found.assign(**{name: np.bincount(each.ngroup(), pieces[name]) for name in ("covered", *shares)})
    found[shares] = found[shares].div(found["covered"], axis="index")
    found = found.assign(
        carrier=found["carrier"].where(found["carrier"] == each["carrier"].min(), NONE),
        end_to_end=found["covered"] >= MOSTLY_COVERED,
        observed=True,
        on_device=True,
    )[found["covered"] >= LEAST_COVERED]

    changed = {name: getattr(landed, name).copy() for name in found.columns.drop("covered")}
    for name, values in changed.items():
        values[found.index] = found[name]
    moved_data = landed.moved_data.copy()
    moved_data[call[single]] = True
    return dataclasses.replace(landed, **changed, moved_data=moved_data)
