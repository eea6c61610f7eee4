"""Overlap figures for the whole run, and broken down by line, size, peer and the like."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from overlaptrace.analysis.doubt import Doubt
from overlaptrace.analysis.evidence import BASES, Evidence
from overlaptrace.analysis.hidden import Hidden
from overlaptrace.analysis.lifetimes import SIZE_CLASSES
from overlaptrace.analysis.phases import PHASES
from overlaptrace.analysis.results import Overlap
from overlaptrace.read.columns import group_numbers, renumber
from overlaptrace.team import Parcel
from overlaptrace.team.statistics import distinct, largest, total, totals
from overlaptrace.trace import NONE, SCOPES
from overlaptrace.units import format_bytes

# Bounds further apart than this give no single figure.
WIDEST_BOUNDS = 0.5
# The row of a breakdown for exposed time that belongs to no operation.
OTHER_CALLS = "(other calls)"
_TIMES = ["waiting_ns", "transfer_ns", "overhead_ns"]
_HIDDEN = ["hidden_low_ns", "hidden_ns", "hidden_high_ns"]
_SUMMED = [*_TIMES, *_HIDDEN, "outstanding_ns", "outstanding_compute_ns", "doubtful_paid_ns"]
_OF_CALLS = [*_TIMES, "local_ns"]


def costs(evidence: Evidence, hidden: Hidden, doubt: Doubt) -> pd.DataFrame:
    """Analysis.costs, without `ready_ns`, `window_ns` and `cause`."""
    exposure = evidence.exposure
    low, best, high = hidden.bounds_ns
    return pd.DataFrame(
        {
            "waiting_ns": exposure.waiting_ns,
            "transfer_ns": exposure.transfer_ns,
            "overhead_ns": exposure.overhead_ns,
            "hidden_low_ns": low,
            "hidden_ns": best,
            "hidden_high_ns": high,
            "outstanding_ns": hidden.outstanding_ns,
            "outstanding_compute_ns": hidden.outstanding_compute_ns,
            "doubtful_waiting_ns": doubt.waiting_ns,
            "doubtful_paid_ns": doubt.paid_ns,
            "inter_node": evidence.life.inter_node,
            "basis": pd.Categorical.from_codes(evidence.basis, pd.Index(BASES)),
        },
        copy=False,
    )


def with_windows(evidence: Evidence, costs: pd.DataFrame) -> pd.DataFrame:
    life, costs = evidence.life, costs.copy(deep=False)
    costs.insert(3, "window_ns", evidence.activity.compute.within(life.ready, life.complete))
    costs.insert(0, "ready_ns", evidence.column("post_ns") + (life.ready - life.post))
    return costs


def _summable(costs: pd.DataFrame) -> pd.DataFrame:
    time = costs["transfer_ns"] + costs["overhead_ns"] + costs["hidden_ns"]
    return costs[_SUMMED].assign(**{basis: time * (costs["basis"] == basis) for basis in BASES})


def _from_sums(sums: dict, complete: bool) -> Overlap:
    # Local calls move nothing, so they are no part of the time that could be hidden.
    local = sums.get("local_ns", 0)
    paid = sums["transfer_ns"] + sums["overhead_ns"] - local

    def share(bound: str, doubtful_ns: float = 0) -> float | None:
        hidden_ns = sums[f"hidden{bound}_ns"]
        return min((hidden_ns + doubtful_ns) / (hidden_ns + paid), 1) if hidden_ns + paid > 0 else 0.0

    communicated = sums["outstanding_ns"] > 0
    shares = (share("_low"), share(""), share("_high", sums["doubtful_paid_ns"]))
    low, best, high = shares if communicated else (None, None, None)
    is_firm = complete and low is not None and high is not None and high - low <= WIDEST_BOUNDS
    return Overlap(
        apparent=min(sums["outstanding_compute_ns"] / sums["outstanding_ns"], 1.0) if communicated else None,
        hidden=best if is_firm else None,
        hidden_low=low,
        hidden_high=high,
        basis=max(reversed(BASES), key=sums.__getitem__) if communicated else None,
        exposed_seconds=(sums["waiting_ns"] + paid + local) * 1e-9,
        waiting_seconds=sums["waiting_ns"] * 1e-9,
        transfer_seconds=sums["transfer_ns"] * 1e-9,
        overhead_seconds=sums["overhead_ns"] * 1e-9,
    )


def overlap_of(costs: pd.DataFrame, complete: bool, exposed: pd.DataFrame | None = None) -> Overlap:
    """For any rows of Analysis.costs. With Analysis.exposed, calls that had no operation count too."""
    sums = _summable(costs).sum().astype(float).to_dict()
    if exposed is not None:
        sums |= exposed[_OF_CALLS].sum().astype(float).to_dict()
    return _from_sums(sums, complete)


def _region_of_operations(evidence: Evidence, names: np.ndarray) -> np.ndarray:
    """The innermost marked region in which each operation was posted: a position in `names`, or NONE."""
    trace = evidence.trace
    if trace.regions.empty or (regions := trace.regions[trace.regions["source"] == "marked"]).empty:
        return np.full(len(trace.operations), NONE, np.int8)
    lane = trace.calls["lane"].to_numpy()[evidence.column("post_call")].astype(np.int64)
    span = evidence.activity.axis.span
    time = lane * span + evidence.column("post_ns")
    codes = np.full(len(time), NONE)
    for _, level in regions.groupby("depth"):
        start = level["lane"].to_numpy(np.int64) * span + level["start_ns"].to_numpy()
        order = np.argsort(start, kind="stable")
        row = order[np.searchsorted(start[order], time, side="right") - 1]
        inside = (start[row] <= time) & (
            time < start[row] + (level["end_ns"] - level["start_ns"]).to_numpy()[row]
        )
        codes[inside] = level["name"].cat.codes.to_numpy()[row[inside]]
    return renumber(codes, pd.Index(names).get_indexer(regions["name"].cat.categories))


def _size_name(size_class: int) -> str:
    return (
        "no data"
        if size_class == 0
        else f"{format_bytes(4 ** (size_class - 1))} to under {format_bytes(4**size_class)}"
    )


def _namers(evidence: Evidence, regions: np.ndarray) -> dict[str, tuple[int, Callable[[int], str]]]:
    """For each breakdown: how many numbers `_cells` may give its rows, and the name of each number."""
    communicators = evidence.trace.communicators
    functions = evidence.trace.operations["function"].cat.categories

    def communicator(number: int) -> str:
        name, members, cross_node = (
            communicators[column].iat[number] for column in ("name", "members", "cross_node")
        )
        scope = "cross-node" if cross_node else "node-local"
        return f"{name} ({len(members)} rank{'s' * (len(members) != 1)}, {scope})"

    def after(
        special: Sequence[str], count: int, name_of: Callable[[int], str]
    ) -> tuple[int, Callable[[int], str]]:
        first = len(special)
        return first + count, lambda number: special[number] if number < first else name_of(number - first)

    peers = int(largest(evidence.team, np.r_[evidence.column("peer"), NONE])) + 1
    return {
        "site": (len(evidence.labels), evidence.labels.__getitem__),
        "size": (SIZE_CLASSES, _size_name),
        "peer": after(["collectives", "unknown"], peers, "rank {}".format),
        "communicator": after(["unknown"], len(communicators), communicator),
        "region": after(["(no region)"], len(regions), lambda code: regions[code]),
        "scope": (len(SCOPES), SCOPES.__getitem__),
        "function": (len(functions), functions.__getitem__),
        "caller": (len(evidence.labels), evidence.places.callers.__getitem__),
        "rank": (int(evidence.job.ranks["rank"].max()) + 1, "rank {}".format),
        "phase": (len(PHASES), PHASES.__getitem__),
    }


def _cells(evidence: Evidence, costs: pd.DataFrame, regions: np.ndarray) -> tuple[Parcel, Parcel]:
    """Adds up each rank's operations that agree in every breakdown. Returns their keys and their sums."""
    life, place = evidence.life, evidence.site_of(evidence.column("post_call"))
    keys = {
        "site": place,
        "size": life.size_class,
        "peer": (evidence.column("peer") + 2) * ~life.is_collective,
        "communicator": evidence.column("comm") + 1,
        "region": _region_of_operations(evidence, regions) + 1,
        "scope": life.inter_node.view(np.int8),
        "function": evidence.column("function"),
        "rank": evidence.column("rank"),
        "phase": evidence.phases.at(life.last_call),
    }
    cell = group_numbers(life.communicates, evidence.basis, *keys.values())
    member = np.empty(cell.max(initial=-1) + 1, np.int64)
    member[cell] = np.arange(len(cell))
    kept = np.flatnonzero(life.communicates[member])
    member = member[kept]

    def total(values: np.ndarray | None) -> np.ndarray:
        return np.bincount(cell, values)[kept].astype(float)

    sums = {name: total(costs[name].to_numpy()) for name in _SUMMED}
    time = sums["transfer_ns"] + sums["overhead_ns"] + sums["hidden_ns"]
    sums |= {name: time * (evidence.basis[member] == basis) for basis, name in enumerate(BASES)}
    sums |= {"count": total(None), "bytes": total(life.size)}
    keys = {name: numbers[member] for name, numbers in keys.items()}
    # Places that share a name share a row: that of the first.
    for key, names in (("caller", evidence.places.callers), ("site", evidence.labels)):
        _, first, number = np.unique(names, return_index=True, return_inverse=True)
        keys[key] = first[number][keys["site"]]
    return keys, sums


def _breakdown(groups: list[tuple[str, dict]], complete: bool) -> pd.DataFrame:
    records = [
        (name, int(sums["count"]), int(sums["bytes"]), *vars(_from_sums(sums, complete)).values())
        for name, sums in groups
    ]
    columns = ["name", "count", "bytes", *(field.name for field in dataclasses.fields(Overlap))]
    return pd.DataFrame(records, columns=columns).sort_values(
        "exposed_seconds", ascending=False, ignore_index=True
    )


def figures(
    evidence: Evidence, costs: pd.DataFrame, kernels_ns: tuple[int, int]
) -> tuple[Overlap, dict[str, pd.DataFrame]]:
    """Summary.overlap and Summary.breakdowns. `kernels_ns` is device_costs.collective_kernels.

    Each breakdown is worst first, and adds up to the exposed time.
    """
    team, trace, pieces = evidence.team, evidence.trace, evidence.exposure.pieces
    regions = distinct(team, np.asarray(trace.regions["name"].cat.categories, object))
    keys, cells = team.park(_cells(evidence, costs, regions))
    names, columns = list(cells), list(cells.values())
    of_operations = dict(zip(names, total(team, *columns), strict=True))
    sums = total(team, *(pieces[name].to_numpy() for name in _OF_CALLS))
    exposed = dict(zip(_OF_CALLS, sums, strict=True))
    rest = dict.fromkeys(names, 0.0) | {name: max(exposed[name] - of_operations[name], 0) for name in _TIMES}

    tables = {}
    for key, (length, name_of) in _namers(evidence, regions).items():

        def tabulate(sums: np.ndarray, name_of: Callable[[int], str] = name_of) -> pd.DataFrame:
            used = np.flatnonzero(sums[names.index("count")]).tolist()
            groups = [(name_of(n), dict(zip(names, sums[:, n].tolist(), strict=True))) for n in used]
            return _breakdown(groups + [(OTHER_CALLS, rest)] * (sum(rest.values()) >= 1), trace.complete)

        tables[key] = team.once(partial(tabulate, totals(team, keys[key], length, *columns)))

    kernels, hidden_kernels = total(team, *np.array(kernels_ns)[:, None])
    overall = of_operations | exposed
    for name in (*_HIDDEN, "outstanding_compute_ns"):
        overall[name] += hidden_kernels
    for name in ("outstanding_ns", "observed"):
        overall[name] += kernels
    return _from_sums(overall, trace.complete), tables
