"""The account of time for each rank, in each phase and each step, and when those steps and phases were."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from overlaptrace.analysis.account import account
from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.holds import blocks_of, touched
from overlaptrace.analysis.loops import Steps
from overlaptrace.analysis.results import Summary
from overlaptrace.analysis.unseen_polls import maybe_polling
from overlaptrace.arrays.intervals import Intervals
from overlaptrace.arrays.sums import Sums, Tally
from overlaptrace.render.timeline.detail import Cut
from overlaptrace.render.timeline.strip import left_out
from overlaptrace.render.timeline.tables import three_digits

# The account's classes, with the doubtful part of compute apart, and then what is no part of the run.
KINDS = (
    "transfer",
    "waiting",
    "overhead",
    "file_io",
    "off_cpu",
    "idle",
    "maybe_polling",
    "compute",
    "left_out",
)
# Neighbouring steps share a column beyond these many columns, or cells of a rank and a column.
_MOST_COLUMNS, _FEWEST_COLUMNS, _MOST_CELLS = 300, 4, 20_000
# Of more steps than this, the picker knows only some.
_MOST_PICKED = 20_000


@dataclass(frozen=True, eq=False)
class StepColumns:
    """The known steps in a cut, in runs of neighbours. Steps count from 0."""

    firsts: np.ndarray
    lasts: np.ndarray

    @staticmethod
    def of(steps: Steps, cut: Cut) -> "StepColumns":
        numbers = np.unique(_in_cut(steps, cut)["step"])
        most = np.clip(_MOST_CELLS // max(steps.table["rank"].nunique(), 1), _FEWEST_COLUMNS, _MOST_COLUMNS)
        width = max(-(-len(numbers) // most), 1)
        places = np.arange(0, len(numbers), width)
        return StepColumns(numbers[places], numbers[np.minimum(places + width, len(numbers)) - 1])


def _in_cut(steps: Steps, cut: Cut) -> pd.DataFrame:
    return steps.table[(steps.table["end_ns"] > cut.start_ns) & (steps.table["start_ns"] < cut.end_ns)]


def _polling(evidence: Evidence) -> Intervals:
    own = evidence.derived(account)
    return evidence.derived(maybe_polling) - own.exposed - own.file_io - own.off_cpu - own.idle


def tally(columns: StepColumns, evidence: Evidence) -> Tally:
    activity, window, steps = evidence.activity, evidence.window, evidence.context.steps.table
    steps = steps[steps["step"].between(columns.firsts.min(initial=1 << 62), columns.lasts.max(initial=-1))]
    rank, polling = steps["rank"].to_numpy(), _polling(evidence)
    edges = (steps[edge].clip(window.start_ns, window.end_ns) for edge in ("start_ns", "end_ns"))
    start, end = (activity.axis.at(rank, edge) for edge in edges)
    ns = evidence.derived(account).within(activity.run, start, end)
    ns["maybe_polling"] = polling.within(start, end)
    ns["compute"] -= ns["maybe_polling"]
    ns["left_out"] = (
        left_out(evidence.trace, activity.axis).within(start, end) * evidence.trace.has_experiment
    )
    keys = {"rank": rank, "column": np.searchsorted(columns.lasts, steps["step"])}
    # A step that crosses the edge of a window counts where it begins.
    begun = window.holds(steps["start_ns"].to_numpy()) * 1.0
    phases = evidence.phases.own_edges
    in_phases = polling.within(phases[:, :-1].ravel(), phases[:, 1:].ravel())
    return {
        "account by step": Sums.by(keys, steps=begun, **{kind: ns[kind] for kind in KINDS}),
        "polling by phase": Sums({"cell": np.arange(len(in_phases))}, {"ns": in_phases * 1.0}).where(
            in_phases > 0
        ),
    }


def _phases(summary: Summary, polling: Sums) -> dict[str, list[list[int]]]:
    """phase -> [kind][rank], from the report's own account."""
    ranks, phases = summary.trace.ranks["rank"], summary.account["phase"].cat.categories
    polled = np.bincount(polling["cell"], polling["ns"], len(ranks) * len(phases)).reshape(len(ranks), -1)
    found = {}
    for phase, rows in summary.account.groupby("phase", observed=True):
        ns = rows.drop(columns="phase").set_index("rank").reindex(ranks, fill_value=0)
        ns = ns.assign(maybe_polling_ns=polled[:, phases.get_loc(phase)].astype(np.int64), left_out_ns=0)
        ns["compute_ns"] -= ns["maybe_polling_ns"]
        found[str(phase)] = [ns[f"{kind}_ns"].tolist() for kind in KINDS]
    return found


def account_view(summary: Summary, columns: StepColumns, tables: Tally) -> dict[str, Any]:
    """`steps` has the mean step of each column, as [column][kind][rank]."""
    ranks, sums = summary.trace.arrays.ranks.rank, tables["account by step"]
    ns = np.zeros((len(columns.firsts), len(KINDS), len(ranks)), np.int64)
    for number, kind in enumerate(KINDS):
        mean = three_digits(pd.Series(sums[kind] / np.maximum(sums["steps"], 1)))
        ns[sums["column"], number, np.searchsorted(ranks, sums["rank"])] = mean
    spans = zip((columns.firsts + 1).tolist(), (columns.lasts + 1).tolist(), ns.tolist(), strict=True)
    return {
        "kinds": KINDS,
        "ranks": ranks.tolist(),
        "phases": _phases(summary, tables["polling by phase"]),
        "steps": [{"first": first, "last": last, "ns": own} for first, last, own in spans],
    }


def picker(summary: Summary, steps: Steps, cut: Cut) -> dict[str, Any]:
    """Each step and phase, from its first rank's start to its last rank's end. Steps count from 1."""
    spans = _in_cut(steps, cut).groupby("step").agg({"start_ns": "min", "end_ns": "max"})
    if spans.empty:
        return {
            "count": 0,
            "is_sample": False,
            "numbers": [],
            "starts": [],
            "ends": [],
            "held": [],
            "phases": [],
        }
    is_sample = bool(len(spans) <= spans.index[-1] - spans.index[0])
    spans, ranks = spans[:: -(-len(spans) // _MOST_PICKED)], summary.trace.ranks
    held = touched(steps, blocks_of(summary.trace.holds)) if len(summary.trace.holds) else np.zeros(0)
    begun, ended = ranks["start_ns"][ranks["ended"] != "missing"].min(), ranks["end_ns"].max()
    edges = np.clip([begun, steps.table["start_ns"].min(), steps.table["end_ns"].max(), ended], *cut.span)
    phases = zip(("set-up", "steps", "output"), edges[:-1].tolist(), edges[1:].tolist(), strict=True)
    return {
        "count": steps.count,
        "is_sample": is_sample,
        "numbers": (spans.index + 1).tolist(),
        "starts": spans["start_ns"].tolist(),
        "ends": spans["end_ns"].tolist(),
        "held": (spans.index[spans.index.isin(held)] + 1).tolist(),
        "phases": [{"name": name, "start": start, "end": end} for name, start, end in phases if end > start],
    }
