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
from overlaptrace.analysis.holds import blocks_of, rounds_as_steps, touched
from overlaptrace.analysis.loops import Steps
from overlaptrace.analysis.results import Experiment, Overlap
from overlaptrace.analysis.thresholds import (
    BEYOND_DOUBT,
    FAR_OUT,
    FEWEST_BLOCKS,
    FEWEST_STEPS,
    MOST_OFF_CPU,
    MOST_SETTLING_STEPS,
    MOST_UNHELD,
    SETTLING,
    STEPS_OF_AN_EXPERIMENT,
    WIDEST_BOUNDS,
)
from overlaptrace.arrays import starts_run
from overlaptrace.arrays.sums import Sums, Tally
from overlaptrace.trace import NONE, Trace
from overlaptrace.uncertainty import Measure, interval, mean_of, with_errors
from overlaptrace.units import counted

_LIMITS = {
    "persistent": "This MPI completes a persistent request when it is asked about one, so none was held.",
    "handler": "The program has an error handler, which this MPI might call twice if its requests were held.",
    "partitions": "This MPI can lose data if it is held between one MPI_Pready and the next, so it was not.",
    "fibers": "Nothing is held in a program with user-level threads.",
}


def _unheld_share(evidence: Evidence) -> np.ndarray:
    """Of each operation: how much of the time in which it could move had work beside it."""
    own, activity, exposure = evidence.lifetimes, evidence.activity, evidence.exposure
    both_came = np.maximum(own.ready, np.where(own.awaited != NONE, own.peer_post, 0))
    beside = activity.work.within(np.maximum(both_came, activity.call_start[own.ready_call]), own.complete)
    return beside / np.maximum(beside + exposure.transfer_ns + exposure.overhead_ns, 1)


def _times(evidence: Evidence, rows: pd.DataFrame, number: str) -> Sums:
    """For each of these steps or rounds, as far as it lies in the window."""
    activity, own, exposure, window = (
        evidence.activity,
        evidence.lifetimes,
        evidence.exposure,
        evidence.window,
    )
    rows = rows.sort_values(["rank", "start_ns"], kind="stable")
    start, end = (
        activity.axis.at(rows["rank"], rows[edge].clip(window.start_ns, window.end_ns))
        for edge in ("start_ns", "end_ns")
    )
    order = np.argsort(own.last_call, kind="stable")

    def of_operations(values: np.ndarray) -> np.ndarray:
        given = {"time": own.last_call[order], "values": (values * own.communicates).astype(float)[order]}
        return native.run("sums_within", set={"start": start, "end": end}, **given)["sums"]

    return Sums.by(
        {"rank": rows["rank"].to_numpy(), "step": rows[number].to_numpy()},
        run_ns=activity.run.within(start, end),
        in_calls_ns=(activity.in_calls - activity.compute).within(start, end),
        off_cpu_ns=activity.off_cpu.within(start, end),
        late_ns=of_operations(exposure.late_ns),
        stalled_ns=of_operations(exposure.stalled_ns),
        bytes=of_operations(exposure.weight),
        unheld_bytes=of_operations(exposure.weight * evidence.derived(_unheld_share)),
    )


def tally(evidence: Evidence) -> Tally:
    return {
        "steps": _times(evidence, evidence.context.steps.table, "step"),
        "rounds": _times(evidence, evidence.trace.rounds, "round"),
    }


def _by_step(steps: Steps, times: Sums, clock_error_ns: float) -> pd.DataFrame:
    """The steps that all their ranks have whole. Each of the three times is that of its slowest rank."""
    rows = steps.table.merge(times.frame(), "left", ["rank", "step"]).fillna(0)
    length = rows["end_ns"] - rows["start_ns"]
    of_ranks = rows[["bytes", "unheld_bytes", "off_cpu_ns", "weight"]].assign(
        # Waiting for a peer's post is no part of any of them: a hold moves it about.
        both=length - rows["late_ns"],
        work=length - rows["in_calls_ns"],
        communication=rows["in_calls_ns"] - rows["late_ns"] - rows["stalled_ns"],
        is_cut=rows["run_ns"] < length,
    )
    # A peer may only seem late, by the error of its clock.
    of_ranks["most_communication"] = of_ranks["communication"] + rows["late_ns"].clip(upper=clock_error_ns)
    how = dict.fromkeys(of_ranks, "max") | dict.fromkeys(("bytes", "unheld_bytes"), "sum")
    found = of_ranks.groupby(rows["step"].to_numpy()).agg(how)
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


def _obstacle(found: Experiment, rows: pd.DataFrame) -> str:
    """What took most of the steps, if too few are left."""
    used = rows[rows["is_used"]]
    if _is_enough(used[used["is_held"]], FEWEST_BLOCKS - 1) and _is_enough(
        used[~used["is_held"]], FEWEST_BLOCKS
    ):
        return ""
    held = rows[rows["is_held"]]
    is_mostly_unheld = len(held) >= FEWEST_STEPS and 2 * (held["unheld"] > MOST_UNHELD).sum() >= len(held)
    if found.timed_out_holds and (is_mostly_unheld or 2 * found.timed_out_holds > found.holds):
        return (
            f"{counted(found.timed_out_holds, 'hold')} of {found.holds:,} reached the deadline, "
            "as when a peer posts late, so communication and work could not be run apart."
        )
    if is_mostly_unheld:
        return (
            "Communication ran beside work in the held steps too: the posts are too irregular to foresee, "
            "or another thread or a GPU went on."
        )
    if len(rows) >= 2 * FEWEST_STEPS and 4 * rows["is_starved"].sum() >= len(rows):
        return "In too many steps a rank had no CPU. Give each rank and thread a core of its own."
    if len(rows) >= STEPS_OF_AN_EXPERIMENT:
        return (
            "Too few steps were held, or run as written, by all ranks together: their posts differ too much."
        )
    return (
        f"The run is too short, with {counted(found.held_steps, 'usable step')} held and "
        f"{found.written_steps:,} as written. It takes {STEPS_OF_AN_EXPERIMENT} steps or more."
    )


def _sorted_out(rows: pd.DataFrame, holds: pd.DataFrame, steps: Steps) -> pd.DataFrame:
    """Without each block's first steps, in which the network still follows from the block before."""
    is_held = rows.index.isin(touched(steps, blocks_of(holds)))
    begins, unheld = starts_run(is_held), rows["unheld_bytes"] / rows["bytes"]
    is_starved = rows["off_cpu_ns"] > MOST_OFF_CPU * rows["communication"][is_held].median()
    is_spoilt = rows.index.isin(touched(steps, holds[holds["timed_out"]])) | (
        is_held & (unheld > MOST_UNHELD)
    )
    rows = rows.assign(block=np.cumsum(begins), is_held=is_held, unheld=unheld, is_starved=is_starved)
    blocks = rows.groupby("block")
    settling = np.clip(SETTLING * blocks["block"].transform("size") // 1, 1, MOST_SETTLING_STEPS)
    return rows.assign(is_used=~is_spoilt & ~is_starved)[blocks.cumcount() >= settling]


def _compared(found: Experiment, trace: Trace, steps: Steps, times: Sums) -> Experiment:
    whole = _by_step(steps, times, trace.ranks["clock_error_ns"].fillna(math.inf).max())
    rows = _sorted_out(whole, trace.holds, steps)
    held, written = (rows[rows["is_used"] & (rows["is_held"] == kind)] for kind in (True, False))
    found = dataclasses.replace(found, held_steps=len(held), written_steps=len(written))
    if reason := _obstacle(found, rows):
        return dataclasses.replace(found, reason=reason)

    share, low, high, seconds = _measure(held, written)
    high = max(high, _measure(held.assign(communication=held["most_communication"]), written)[2])
    # What escaped the holds may all have been hidden.
    high += (1 - min(high, 1)) * held["unheld_bytes"].sum() / held["bytes"].sum()
    if low > 1 + BEYOND_DOUBT:
        reason = "The held steps' work was slower than whole steps as written, so the two are not alike."
        return dataclasses.replace(found, reason=reason)
    share, low, high = (min(max(float(value), 0.0), 1.0) for value in (share, low, high))
    if high - low > WIDEST_BOUNDS:
        reason = "The steps' times scatter by more than their communication takes. Run more steps."
        return dataclasses.replace(found, reason=f"The run is too irregular. {reason}")
    saved_seconds = float(share * seconds * whole["weight"].sum())
    return dataclasses.replace(
        found, hidden=share, hidden_low=low, hidden_high=high, saved_seconds=saved_seconds
    )


def _is_impossible(found: Experiment, trace: Trace, estimate: Overlap) -> bool:
    """Within a host, calls make the copies. Holds can put in turn those that ran side by side."""
    if found.hidden_low is None or estimate.hidden_high is None or trace.host_numbers.any():
        return False
    return estimate.hidden_high < 2 * BEYOND_DOUBT < found.hidden_low - estimate.hidden_high


def experiment(trace: Trace, steps: Steps, tables: Tally, estimate: Overlap) -> Experiment:
    """`trace` has all holds, and `tables` is this module's tally with the held steps selected."""
    holds, limit = trace.holds, _LIMITS.get(trace.experiment_limit)
    timed_out = holds["count"][holds["timed_out"]]
    found = Experiment(holds=int(holds["count"].sum()), timed_out_holds=int(timed_out.sum()))
    if not trace.complete:
        return dataclasses.replace(found, reason="The trace is incomplete.")
    if limit or not found.holds:
        nothing = "Nothing was held: the run is too short, or no nonblocking communication repeats in it."
        return dataclasses.replace(found, reason=limit or nothing)
    # Blocks are counted in rounds. Where a step has many, the early ones hold no whole step.
    results = [
        _compared(found, trace, units, tables[name])
        for name, units in (("steps", steps), ("rounds", rounds_as_steps(trace)))
    ]
    best = max(results, key=lambda result: result.written_steps if result.reason else math.inf)
    if _is_impossible(best, trace, estimate):
        reason = "Holding made the copies slower. As written, they all ran inside calls, so none was hidden."
        return dataclasses.replace(found, reason=reason)
    return best
