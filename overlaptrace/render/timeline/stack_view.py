"""Exposed time and file I/O as a tree of call stacks, from the outermost frame down to the MPI function."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from overlaptrace.analysis.account import account
from overlaptrace.analysis.device_costs import device_costs
from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.kernel_waits import kernel_waits
from overlaptrace.analysis.places import stack_of
from overlaptrace.analysis.results import Summary
from overlaptrace.arrays.intervals import Intervals
from overlaptrace.arrays.sums import Sums, Tally, add_up
from overlaptrace.render.report_figures import tells_functions
from overlaptrace.trace import NONE, Trace
from overlaptrace.trace.functions import short_name

KINDS = ("transfer", "waiting", "overhead", "file_io")
_ON_GPU = "communication on the GPU, outside MPI calls"
# Two or more siblings that each cost less than this share of the whole are shown as one.
_SMALLEST_SHARE = 0.002


def _on_gpu(evidence: Evidence, exposed: Intervals) -> Sums:
    """By the site of each collective's kernel that has one, and then the rest."""
    kernels, own = evidence.derived(kernel_waits), evidence.derived(account)
    site = evidence.arrays.device_work.site[kernels.rows]
    is_placed = (site != NONE) & evidence.window.holds(evidence.arrays.device_work.end_ns[kernels.rows])
    ns = dict.fromkeys(KINDS, np.zeros(is_placed.sum() + 1))
    for kind in ("transfer", "waiting"):
        placed = getattr(kernels, f"{kind}_ns")[is_placed]
        ns[kind] = np.r_[placed, (getattr(own, kind) & exposed).total - placed.sum()]
    site = np.r_[site[is_placed], NONE].astype(np.int32)
    return Sums.by({"site": site, "function": np.hstack((evidence.arrays.sites.label, _ON_GPU))[site]}, **ns)


def tally(evidence: Evidence) -> Tally:
    activity, pieces, own = evidence.activity, evidence.exposure.pieces, evidence.derived(account)
    on_gpu = evidence.derived(device_costs).exposed & evidence.core
    parts = [_on_gpu(evidence, on_gpu)]
    for call, start, end, time in (
        (pieces["call"], pieces["start"], pieces["end"], own.exposed),
        (*activity.local, own.exposed),
        (*activity.file_io, own.file_io),
    ):
        row, start, end = (evidence.core - on_gpu).cut(start, end)
        ns = {kind: getattr(own, kind).within(start, end) for kind in KINDS if kind != "overhead"}
        ns["overhead"] = time.within(start, end) - sum(ns.values())
        sums = Sums.by({name: evidence.calls[name][call[row]] for name in ("site", "function")}, **ns)
        parts.append(sums.named("function", evidence.calls.names("function")))
    return add_up({"cost by stack": part} for part in parts)


@dataclass
class _Node:
    ns: np.ndarray = field(default_factory=lambda: np.zeros(len(KINDS)))
    children: dict[tuple[str, str], "_Node"] = field(default_factory=dict)  # by name and line

    def entries(self, least_ns: float) -> list[dict[str, Any]]:
        """Its children, the costliest first."""
        ranked = sorted(self.children.items(), key=lambda child: (-child[1].ns.sum(), child[0]))
        small = [node for _, node in ranked if node.ns.sum() < least_ns]
        if len(small) > 1:
            ranked[-len(small) :] = [
                ((f"{len(small):,} smaller ones", ""), _Node(np.sum([n.ns for n in small], 0)))
            ]
        return [
            {"name": name, "line": line, "ns": node.ns.round().tolist(), "children": node.entries(least_ns)}
            for (name, line), node in ranked
        ]


def stack_view(summary: Summary, trace: Trace, tables: Tally) -> dict[str, Any]:
    """`trace` has the sites, which a summary's lacks."""
    sums, root = tables["cost by stack"], _Node()
    costs = np.transpose([sums[kind] for kind in KINDS])
    for site, function, ns in zip(sums["site"].tolist(), sums["function"], costs, strict=True):
        if ns.sum() < 1:
            continue
        frames = [frame for frame in reversed(stack_of(trace, site)) if frame.label != function]
        path = [
            (short_name(f.function), f.label) if f.function not in ("", f.label) else (f.label, "")
            for f in frames
        ]
        node = root
        for key in (*path, (function, "")):
            node = node.children.setdefault(key, _Node())
            node.ns += ns
    return {
        "kinds": KINDS,
        "roots": root.entries(_SMALLEST_SHARE * costs.sum()),
        "functions": summary.functions.to_dict("records") if tells_functions(summary) else [],
    }
