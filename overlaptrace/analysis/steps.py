"""Exposed and hidden time in each of the program's steps, with warm-up set apart."""

import itertools
from typing import Any

import numpy as np
import pandas as pd

from overlaptrace import native
from overlaptrace.analysis.account import account
from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.kernel_waits import kernel_waits
from overlaptrace.analysis.loops import Steps
from overlaptrace.analysis.loops.profiler_steps import PROFILER_STEP
from overlaptrace.analysis.overlap import costs
from overlaptrace.arrays import median, starts_run
from overlaptrace.arrays.sums import Tally

_EXPOSED, _HIDDEN = ("exposed", "waiting", "transfer"), ("hidden_low_ns", "hidden_ns", "hidden_high_ns")
COLUMNS = {
    "rank": "int32",
    "step": "int64",
    "start_ns": "int64",
    "end_ns": "int64",
    "warm_up": "bool",
    **{f"{name}_ns": "int64" for name in _EXPOSED},
    **dict.fromkeys(_HIDDEN, "float64"),
    "weight": "int64",
}


def tally(evidence: Evidence) -> Tally:
    """A step that crosses the edge of a window has a row in both. Hidden time goes by the post."""
    table, activity, window = evidence.context.steps.table, evidence.activity, evidence.window
    rank, edges_ns = table["rank"].to_numpy(), np.array([table["start_ns"], table["end_ns"]])
    start, end = activity.axis.at(rank, edges_ns)
    own_start, own_end = activity.axis.at(rank, edges_ns.clip(window.start_ns, window.end_ns))
    own = {"start": own_start, "end": own_end}
    steps = {
        "row": table.index.to_numpy(),
        "run_ns": activity.run.within(**own),
        **{f"{name}_ns": getattr(evidence.derived(account), name).within(**own) for name in _EXPOSED},
        # Unlike the exposed time, this does not depend on what is selected.
        "in_mpi_ns": native.run(
            "sums_within", set=own, time=activity.call_start, values=evidence.calls.busy_ns
        )["sums"],
    }
    of_kernels = (evidence.derived(kernel_waits).moving & activity.run & activity.compute).within(**own)
    for name in _HIDDEN:
        posted = {"time": evidence.lifetimes.post, "values": evidence.derived(costs)[name] * evidence.owned}
        steps[name] = (
            native.run("sums_within", set={"start": start, "end": end}, **posted)["sums"] + of_kernels
        )
    return {"steps": steps}


def _warm_up(lengths: np.ndarray, in_mpi: np.ndarray) -> int:
    """How many steps: the first, and those straight after it that stand out, up to a quarter of all."""
    early, usual_length = slice(1, (len(lengths) - 1) // 4 + 1), np.median(lengths)
    stands_out = np.zeros(early.stop, bool)
    for values in (lengths, in_mpi):
        usual = np.median(values)
        margin = max(0.2 * usual, 0.02 * usual_length, 4 * np.median(abs(values - usual)))
        stands_out[:-1] |= values[early] > usual + margin
    return 1 + int(stands_out.argmin())


def steps_table(steps: Steps, rows: dict[str, np.ndarray]) -> pd.DataFrame:
    """Summary.steps, with the `weight` of each."""
    table, warm_up = steps.table, 0
    ns = {
        name: np.bincount(rows["row"], values, len(table)) for name, values in rows.items() if name != "row"
    }
    step = table["step"].to_numpy()
    if len(table) and (steps.count > 1 or steps.source != PROFILER_STEP):
        ranks = np.bincount(place := np.unique(step, return_inverse=True)[1])
        lengths = (table["end_ns"] - table["start_ns"]).to_numpy()
        count = _warm_up(*(np.bincount(place, values) / ranks for values in (lengths, ns["in_mpi_ns"])))
        warm_up = step[place == count - 1][0] + 1
    table = table.assign(warm_up=step < warm_up, **ns)
    return table.loc[ns["run_ns"] > 0, list(COLUMNS)].astype(COLUMNS).reset_index(drop=True)


def typical_step(steps: pd.DataFrame, source: str) -> dict[str, Any] | None:
    """Each rank's median step, averaged over the ranks."""
    if steps.empty:
        return None
    rank, warm_up, exposed = (steps[name].to_numpy() for name in ("rank", "warm_up", "exposed_ns"))
    length = steps["end_ns"].to_numpy() - steps["start_ns"].to_numpy()
    # A rank's steps are together, with its warm-up first.
    firsts = np.flatnonzero(starts_run(rank) | starts_run(warm_up))
    runs = list(itertools.starmap(slice, itertools.pairwise([*firsts.tolist(), len(rank)])))
    medians = np.array([(median(length[run]), median(exposed[run])) for run in runs])
    counts, summary = np.add.reduceat(steps["weight"].to_numpy(), firsts), dict[str, Any]()
    for prefix, rows in (("", ~warm_up[firsts]), ("warm_up_", warm_up[firsts])):
        # A selection can hold only warm-up, or none.
        summary[f"{prefix}count"] = int(counts[rows].max(initial=0))
        for name, values in zip(("seconds", "exposed_seconds"), medians[rows].T, strict=True):
            summary[prefix + name] = float(values.mean()) * 1e-9 if len(values) else None
    return summary | {"total": summary["count"] + summary["warm_up_count"], "source": source}
