"""Overlap figures for the whole run, and broken down by line, size, peer, communicator, region and scope."""

import dataclasses
from collections.abc import Callable

import numpy as np
import pandas as pd

from overlaptrace.analysis.evidence import BASES, Evidence
from overlaptrace.analysis.hidden import Hidden
from overlaptrace.analysis.results import Overlap
from overlaptrace.trace import NONE, SCOPES
from overlaptrace.units import format_bytes

# Bounds further apart than this give no single figure.
WIDEST_BOUNDS = 0.5
# The row of a breakdown for exposed time that belongs to no operation.
OTHER_CALLS = "(other calls)"
_TIMES = ["waiting_ns", "transfer_ns", "overhead_ns"]


def costs(evidence: Evidence, hidden: Hidden) -> pd.DataFrame:
    """Analysis.costs, without its `cause`."""
    life, exposure = evidence.life, evidence.exposure
    low, best, high = hidden.bounds_ns
    return pd.DataFrame(
        {
            "ready_ns": evidence.column("post_ns") + (life.ready - life.post),
            "waiting_ns": exposure.waiting_ns,
            "transfer_ns": exposure.transfer_ns,
            "overhead_ns": exposure.overhead_ns,
            "window_ns": evidence.activity.compute.within(life.ready, life.complete),
            "hidden_low_ns": low,
            "hidden_ns": best,
            "hidden_high_ns": high,
            "outstanding_ns": hidden.outstanding_ns,
            "outstanding_compute_ns": hidden.outstanding_compute_ns,
            "inter_node": life.inter_node,
            "basis": pd.Categorical.from_codes(evidence.basis, pd.Index(BASES)),
        }
    )


def _summable(costs: pd.DataFrame) -> pd.DataFrame:
    time = costs["transfer_ns"] + costs["overhead_ns"] + costs["hidden_ns"]
    sums = costs.drop(columns=["ready_ns", "inter_node", "basis", "cause"], errors="ignore")
    return sums.assign(**{basis: time * (costs["basis"] == basis) for basis in BASES})


def _from_sums(sums: dict, complete: bool) -> Overlap:
    paid = sums["transfer_ns"] + sums["overhead_ns"]

    def share(hidden_ns: float) -> float | None:
        return hidden_ns / (hidden_ns + paid) if hidden_ns + paid > 0 else 0.0

    communicated = sums["outstanding_ns"] > 0
    low, best, high = (
        share(sums[f"hidden{bound}_ns"]) if communicated else None for bound in ("_low", "", "_high")
    )
    is_firm = complete and low is not None and high is not None and high - low <= WIDEST_BOUNDS
    return Overlap(
        apparent=min(sums["outstanding_compute_ns"] / sums["outstanding_ns"], 1.0) if communicated else None,
        hidden=best if is_firm else None,
        hidden_low=low,
        hidden_high=high,
        basis=max(reversed(BASES), key=sums.__getitem__) if communicated else None,
        exposed_seconds=(sums["waiting_ns"] + paid) * 1e-9,
        waiting_seconds=sums["waiting_ns"] * 1e-9,
        transfer_seconds=sums["transfer_ns"] * 1e-9,
        overhead_seconds=sums["overhead_ns"] * 1e-9,
    )


def overlap_of(costs: pd.DataFrame, complete: bool, exposed: pd.DataFrame | None = None) -> Overlap:
    """For any rows of Analysis.costs. With Analysis.exposed, calls that had no operation count too."""
    sums = _summable(costs).sum().astype(float).to_dict()
    if exposed is not None:
        sums |= exposed[_TIMES].sum().astype(float).to_dict()
    return _from_sums(sums, complete)


def region_of_operations(evidence: Evidence) -> pd.Categorical:
    """The innermost marked region in which each operation was posted."""
    trace = evidence.trace
    regions = trace.regions[trace.regions["source"] == "marked"]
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
    return pd.Categorical.from_codes(codes, regions["name"].cat.categories)


def _size_name(size_class: int) -> str:
    return (
        "no data"
        if size_class == 0
        else f"{format_bytes(4 ** (size_class - 1))} to under {format_bytes(4**size_class)}"
    )


def _keys(evidence: Evidence) -> dict[str, tuple[np.ndarray, Callable[[int], str]]]:
    """For each breakdown: a number for each operation, and the name of each number."""
    life, communicators = evidence.life, evidence.trace.communicators
    regions = region_of_operations(evidence)

    def communicator(number: int) -> str:
        if number == NONE:
            return "unknown"
        name, members, cross_node = (
            communicators[column].iat[number] for column in ("name", "members", "cross_node")
        )
        scope = "cross-node" if cross_node else "node-local"
        return f"{name} ({len(members)} rank{'s' * (len(members) != 1)}, {scope})"

    return {
        "site": (evidence.site_of(evidence.column("post_call")), lambda site: evidence.labels[site]),
        "size": (life.size_class, _size_name),
        "peer": (
            np.where(life.is_collective, -2, evidence.column("peer")),
            lambda peer: {-2: "collectives", NONE: "unknown"}.get(peer, f"rank {peer}"),
        ),
        "communicator": (evidence.column("comm"), communicator),
        "region": (regions.codes, lambda code: "(no region)" if code == NONE else regions.categories[code]),
        "scope": (life.inter_node.astype(int), SCOPES.__getitem__),
    }


def breakdowns(evidence: Evidence, costs: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Each has name, count, bytes and the fields of Overlap, worst first, and adds up to the exposed time."""
    rows, complete = evidence.life.communicates, evidence.trace.complete
    summable = _summable(costs).assign(count=1, bytes=evidence.life.size)[rows]
    rest = dict.fromkeys(summable.columns, 0.0)
    rest |= (evidence.exposure.pieces[_TIMES].sum() - summable[_TIMES].sum()).clip(lower=0).to_dict()
    columns = ["name", "count", "bytes", *(field.name for field in dataclasses.fields(Overlap))]
    tables = {}
    for key, (numbers, name_of) in _keys(evidence).items():
        groups = [
            (name_of(int(n)), sums)
            for n, sums in summable.groupby(numbers[rows]).sum().to_dict("index").items()
        ]
        if sum(rest.values()) >= 1:
            groups.append((OTHER_CALLS, rest))
        records = [
            (name, int(sums["count"]), int(sums["bytes"]), *vars(_from_sums(sums, complete)).values())
            for name, sums in groups
        ]
        table = pd.DataFrame(records, columns=columns)
        tables[key] = table.sort_values("exposed_seconds", ascending=False, ignore_index=True)
    return tables
