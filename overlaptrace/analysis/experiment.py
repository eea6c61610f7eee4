"""What `run --experiment` measured: the steps that were held, against those that ran as written.

A held step communicates and then works, so it gives two runs of the three-run experiment, and a step as
written gives the third. docs/experiment.md has the method.
"""

import dataclasses
import math

import numpy as np
import pandas as pd

from overlaptrace import native
from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.loops import Steps
from overlaptrace.analysis.results import Experiment
from overlaptrace.analysis.selection import held_steps
from overlaptrace.analysis.thresholds import (
    FAR_OUT,
    FEWEST_BLOCKS,
    FEWEST_STEPS,
    MOST_UNHELD,
    STEPS_OF_AN_EXPERIMENT,
    WIDEST_BOUNDS,
)
from overlaptrace.arrays import starts_run
from overlaptrace.arrays.columns import Columns
from overlaptrace.arrays.sums import Tally
from overlaptrace.trace import NONE, Trace
from overlaptrace.uncertainty import Measure, interval, mean_of, with_errors
from overlaptrace.units import counted


def _unheld_share(evidence: Evidence) -> np.ndarray:
    """Of each operation: how much of the time in which it could move had work beside it."""
    own, activity, exposure = evidence.lifetimes, evidence.activity, evidence.exposure
    both_came = np.maximum(own.ready, np.where(own.awaited != NONE, own.peer_post, 0))
    beside = activity.work.within(np.maximum(both_came, activity.call_start[own.ready_call]), own.complete)
    return beside / np.maximum(beside + exposure.transfer_ns + exposure.overhead_ns, 1)


def tally(evidence: Evidence) -> Tally:
    """A step that crosses the edge of a window has a row in both."""
    table, activity, own, window = (
        evidence.context.steps.table,
        evidence.activity,
        evidence.lifetimes,
        evidence.window,
    )
    start, end = (
        activity.axis.at(table["rank"], table[edge].clip(window.start_ns, window.end_ns))
        for edge in ("start_ns", "end_ns")
    )

    def of_operations(values: np.ndarray) -> np.ndarray:
        wanted, order = own.communicates & (own.last_call >= 0), np.argsort(own.last_call, kind="stable")
        given = {"time": own.last_call[order], "values": (values * wanted).astype(float)[order]}
        return native.run("sums_within", set={"start": start, "end": end}, **given)["sums"]

    exposure = evidence.exposure
    steps = {
        "row": table.index.to_numpy(),
        "run_ns": activity.run.within(start, end),
        "in_calls_ns": (activity.in_calls() - activity.compute).within(start, end),
        "late_ns": of_operations(exposure.late_ns),
        "stalled_ns": of_operations(exposure.stalled_ns),
        "bytes": of_operations(exposure.weight),
        "unheld_bytes": of_operations(exposure.weight * _unheld_share(evidence)),
    }
    return {"experiment": steps}


def _by_step(steps: Steps, rows: Columns) -> pd.DataFrame:
    """The steps that all their ranks have whole. Each of the three times is that of its slowest rank."""
    table = steps.table
    ns = {name: np.bincount(rows["row"], values, len(table)) for name, values in rows.items()}
    length = (table["end_ns"] - table["start_ns"]).to_numpy()
    of_ranks = pd.DataFrame(
        {
            # Waiting for a peer's post is no part of any of them: a hold moves it about.
            "both": length - ns["late_ns"],
            "work": length - ns["in_calls_ns"],
            "communication": ns["in_calls_ns"] - ns["late_ns"] - ns["stalled_ns"],
            "is_cut": ns["run_ns"] < length,
            "bytes": ns["bytes"],
            "unheld_bytes": ns["unheld_bytes"],
            "weight": table["weight"].to_numpy(),
        }
    )
    how = dict.fromkeys(of_ranks, "max") | dict.fromkeys(("bytes", "unheld_bytes"), "sum")
    found = of_ranks.groupby(table["step"].to_numpy()).agg(how)
    return found[~found["is_cut"] & (found["bytes"] > 0)]


def _tamed(values: pd.Series) -> pd.Series:
    """A stall of the machine then moves the mean little, while steps that really differ all count."""
    low, high = values.quantile([0.25, 0.75])
    return values.clip(low - FAR_OUT * (high - low), high + FAR_OUT * (high - low))


def _mean(values: pd.Series, steps: pd.DataFrame) -> Measure:
    """For each byte, since bursts may vary. Neighbouring steps are alike, so blocks count too."""
    each, size = _tamed(values / steps["bytes"]), steps["bytes"]
    mean = float(np.average(each, weights=size))
    off = (each - mean) * size / size.mean()
    errors = mean_of(off.to_numpy()), mean_of(off.groupby(steps["block"]).mean().to_numpy())
    return dataclasses.replace(max(errors, key=lambda error: interval(error).high - error.mean), mean=mean)


def _measure(held: pd.DataFrame, written: pd.DataFrame) -> tuple[float, float, float, float]:
    """The share with its interval, before it is kept to 0 to 1; and a step's communication in seconds."""
    work = _tamed(held["work"] - (usual := held.groupby("block")["work"].transform("median")))
    # The machine's speed drifts, so each step is set against the work of the held blocks beside it.
    blocks = (work + usual).reset_index(name="work").groupby(held["block"].to_numpy()).mean()
    exposed = _mean(written["both"] - np.interp(written.index, blocks["index"], blocks["work"]), written)
    alone = _mean(held["communication"], held)
    if alone.mean <= 0:
        return 0, -math.inf, math.inf, 0
    paid, size = exposed.mean / alone.mean, written["bytes"].mean()
    errors = exposed, alone.times(paid), mean_of(work.to_numpy()).times(1 / size)
    share = interval(with_errors(1 - paid, [error.times(1 / alone.mean) for error in errors]))
    return share.estimate, share.low, share.high, alone.mean * size * 1e-9


def _is_enough(steps: pd.DataFrame, fewest_blocks: int) -> bool:
    return len(steps) >= FEWEST_STEPS and steps["block"].nunique() >= fewest_blocks


def _obstacle(found: Experiment, all_held: pd.DataFrame, held: pd.DataFrame, written: pd.DataFrame) -> str:
    if _is_enough(held, FEWEST_BLOCKS - 1) and _is_enough(written, FEWEST_BLOCKS):
        return ""
    if found.timed_out_holds and (2 * len(held) <= len(all_held) or 2 * found.timed_out_holds > found.holds):
        return (
            f"{counted(found.timed_out_holds, 'hold')} of {found.holds:,} reached the deadline, "
            "as when a peer posts late, so communication and work could not be run apart."
        )
    if len(all_held) >= FEWEST_STEPS and 2 * len(held) <= len(all_held):
        return (
            "Communication ran beside work in the held steps too: the posts are too irregular to foresee, "
            "or another thread or a GPU went on."
        )
    return (
        f"The run is too short, with {counted(len(held), 'usable step')} held and {len(written):,} "
        f"as written. It takes {STEPS_OF_AN_EXPERIMENT} steps, or about 70 where a step has many exchanges."
    )


def experiment(trace: Trace, steps: Steps, tables: Tally) -> Experiment:
    """`trace` has all holds, and `tables` is this module's tally with the held steps selected."""
    holds = trace.holds
    found = Experiment(
        holds=int(holds["count"].sum()), timed_out_holds=int(holds["count"][holds["timed_out"]].sum())
    )

    def refused(reason: str) -> Experiment:
        return dataclasses.replace(found, reason=reason)

    if not trace.complete:
        return refused("The trace is incomplete.")
    if not steps.count:
        return refused('No time steps were found to compare. Mark them with a region named "step".')
    if not found.holds:
        return refused(
            "Nothing was held: the run is too short, or it has no nonblocking communication that repeats."
        )
    rows = _by_step(steps, tables["experiment"])
    is_held = rows.index.isin(held_steps(holds, steps))
    # A block's first step still follows from the one before.
    begins, whole_run = starts_run(is_held), rows["weight"].sum()
    rows = rows.assign(block=np.cumsum(begins), unheld=rows["unheld_bytes"] / rows["bytes"])
    written, all_held = rows[~is_held & ~begins], rows[is_held & ~begins]
    held = all_held[all_held["unheld"] <= MOST_UNHELD]
    held = held.drop(held_steps(holds[holds["timed_out"]], steps, whole_blocks=False), errors="ignore")
    found = dataclasses.replace(found, held_steps=len(held), written_steps=len(written))
    if reason := _obstacle(found, all_held, held, written):
        return refused(reason)

    share, low, high, seconds = _measure(held, written)
    # What escaped the holds may all have been hidden.
    high += (1 - min(high, 1)) * held["unheld_bytes"].sum() / held["bytes"].sum()
    if low > 1 + WIDEST_BOUNDS / 2:
        return refused(
            "The held steps' work was slower than whole steps as written, so the two are not alike."
        )
    share, low, high = (min(max(float(value), 0.0), 1.0) for value in (share, low, high))
    if high - low > WIDEST_BOUNDS:
        return refused(
            "The steps are too irregular: their times scatter by more than their communication takes. "
            "Run more steps, or on a quieter machine."
        )
    return dataclasses.replace(
        found,
        hidden=share,
        hidden_low=low,
        hidden_high=high,
        saved_seconds=float(share * seconds * whole_run),
    )
