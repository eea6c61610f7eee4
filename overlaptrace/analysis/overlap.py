"""Overlap figures for the whole run, and broken down by line, size, peer and the like."""

import dataclasses
from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from overlaptrace.analysis.device_costs import collective_kernels, hidden_on_gpu, lacks_gpu_data, transfer_ns
from overlaptrace.analysis.doubt import doubt
from overlaptrace.analysis.evidence import BASES, Evidence
from overlaptrace.analysis.hidden import hidden
from overlaptrace.analysis.lifetimes import UNKNOWN_SIZE
from overlaptrace.analysis.phases import PHASES
from overlaptrace.analysis.places import Places
from overlaptrace.analysis.results import Overlap
from overlaptrace.analysis.thresholds import WIDEST_BOUNDS, WIDEST_BOUNDS_WITH_NO_ESTIMATE
from overlaptrace.arrays.columns import Columns
from overlaptrace.arrays.sums import Sums, Tally
from overlaptrace.trace import NONE, SCOPES, Trace
from overlaptrace.units import format_bytes

# The row of a breakdown for exposed time that belongs to no operation.
OTHER_CALLS = "(other calls)"
_NO_REGION = "(no region)"
_TIMES = ["waiting_ns", "transfer_ns", "overhead_ns"]
_HIDDEN = ["hidden_low_ns", "hidden_ns", "hidden_high_ns"]
_SUMMED = [*_TIMES, *_HIDDEN, "outstanding_ns", "outstanding_compute_ns", "doubtful_paid_ns"]
_KEYS = ("place", "size", "peer", "communicator", "region", "scope", "function", "rank", "phase")


def costs(evidence: Evidence) -> Columns:
    """For each operation. The outstanding times are its share of the two sums behind `apparent`, and the
    doubtful ones are what unsampled threads may have hidden."""
    exposure, unsure = evidence.exposure, evidence.derived(doubt)
    estimate = hidden_on_gpu(evidence, hidden(evidence))
    return {
        "waiting_ns": exposure.waiting_ns,
        "transfer_ns": transfer_ns(evidence),
        "overhead_ns": exposure.overhead_ns,
        **dict(zip(_HIDDEN, estimate.bounds_ns, strict=True)),
        "outstanding_ns": estimate.outstanding_ns,
        "outstanding_compute_ns": estimate.outstanding_compute_ns,
        "doubtful_waiting_ns": unsure.waiting_ns,
        "doubtful_paid_ns": unsure.paid_ns,
    }


def hidden_bounds(trace: Trace, costs: pd.DataFrame | Columns) -> tuple[np.ndarray, np.ndarray]:
    """For each operation: the time that was surely hidden, and how much more may have been."""
    low, best, high = (np.fmax(np.asarray(costs[name]), 0) for name in _HIDDEN)
    low *= not lacks_gpu_data(trace)
    return low, np.maximum(np.maximum(high, best) - low, 0)


def _from_sums(sums: Mapping[str, float], complete: bool) -> Overlap:
    # Local calls move nothing, so they are no part of the time that could be hidden.
    local = sums.get("local_ns", 0)
    paid = sums["transfer_ns"] + sums["overhead_ns"] - local

    def share(bound: str, doubtful_ns: float = 0) -> float | None:
        hidden_ns = sums[f"hidden{bound}_ns"]
        return min((hidden_ns + doubtful_ns) / (hidden_ns + paid), 1) if hidden_ns + paid > 0 else 0.0

    communicated = sums["outstanding_ns"] > 0
    shares = (share("_low"), share(""), share("_high", sums["doubtful_paid_ns"]))
    low, best, high = shares if communicated else (None, None, None)
    widest = WIDEST_BOUNDS_WITH_NO_ESTIMATE if sums.get("unseen_ends") else WIDEST_BOUNDS
    is_firm = complete and low is not None and high is not None and high - low <= widest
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


def _by_basis(rows: pd.DataFrame | Sums, basis: np.ndarray) -> Columns:
    time = np.asarray(rows["transfer_ns"] + rows["overhead_ns"] + rows["hidden_ns"])
    return {name: time * (basis == code) for code, name in enumerate(BASES)}


def overlap_of(costs: pd.DataFrame, complete: bool, exposed: pd.DataFrame | None = None) -> Overlap:
    """For any rows of Analysis.costs. With Analysis.exposed, calls that had no operation count too."""
    summable = costs[_SUMMED].assign(**_by_basis(costs, costs["basis"].cat.codes.to_numpy()))
    sums = summable.sum().astype(float).to_dict()
    if exposed is not None:
        sums |= exposed[[*_TIMES, "local_ns"]].sum().astype(float).to_dict()
    return _from_sums(sums, complete)


def _region_of_operations(evidence: Evidence) -> np.ndarray:
    """The innermost marked region in which each operation was posted: the code of its name, or NONE."""
    trace = evidence.trace
    if trace.regions.empty or (regions := trace.regions[trace.regions["source"] == "marked"]).empty:
        return np.broadcast_to(np.int8(NONE), len(trace.operations))
    lane = trace.arrays.calls.lane[evidence.operations.post_call].astype(np.int64)
    span = evidence.activity.axis.span
    time = lane * span + evidence.operations.post_ns
    codes = np.full(len(time), NONE)
    for _, level in regions.groupby("depth"):
        start = level["lane"].to_numpy(np.int64) * span + level["start_ns"].to_numpy()
        order = np.argsort(start, kind="stable")
        row = order[np.searchsorted(start[order], time, side="right") - 1]
        inside = (start[row] <= time) & (
            time < start[row] + (level["end_ns"] - level["start_ns"]).to_numpy()[row]
        )
        codes[inside] = level["name"].cat.codes.to_numpy()[row[inside]]
    return codes


def tally(evidence: Evidence) -> Tally:
    """The operations' sums by each of _KEYS, by way of the cells in which they agree in all."""
    own, times = evidence.lifetimes, evidence.derived(costs)
    keys = {
        "place": evidence.post_place,
        "size": own.size_class,
        "peer": (evidence.operations.peer + 2) * ~own.is_collective,
        "communicator": evidence.operations.comm,
        "region": _region_of_operations(evidence),
        "scope": own.inter_node,
        "function": evidence.operations.function,
        "rank": evidence.operations.rank,
        "phase": evidence.phases.at(own.last_call),
        "basis": evidence.basis,
    }
    summed = {name: times[name] for name in _SUMMED} | {"unseen_ends": evidence.operations.completion > 0}
    cells = Sums.by(keys, own.communicates & evidence.owned, **summed, count=None, bytes=own.size)
    unsized = {"unsized": cells["count"] * (cells["size"] == UNKNOWN_SIZE)}
    cells = Sums(cells.keys, cells.sums | _by_basis(cells, cells["basis"]) | unsized)
    tables = {f"by {key}": cells.over(key) for key in _KEYS}
    for key, table, column in (("region", "regions", "name"), ("function", "operations", "function")):
        names = np.hstack((evidence.arrays[table].names(column), _NO_REGION))
        tables[f"by {key}"].keys[key] = names[tables[f"by {key}"][key]]
    kernels_ns, hidden_ns = collective_kernels(evidence)
    return tables | {"collective kernels": Sums.total(ns=kernels_ns, hidden_ns=hidden_ns)}


def _size_name(size_class: int) -> str:
    if size_class in (0, UNKNOWN_SIZE):
        return "unknown" if size_class else "no data"
    return f"{format_bytes(4 ** (size_class - 1))} to under {format_bytes(4**size_class)}"


def _communicator_name(communicators: pd.DataFrame, number: int) -> str:
    if number == NONE:
        return "unknown"
    name, members, cross_node = (
        communicators[column].iat[number] for column in ("name", "members", "cross_node")
    )
    scope = "cross-node" if cross_node else "node-local"
    return f"{name} ({len(members)} rank{'s' * (len(members) != 1)}, {scope})"


def _breakdown(sums: Sums, name_of: Callable, rest: dict[str, float], complete: bool) -> pd.DataFrame:
    """Worst first. `rest` is the exposed time that belongs to no operation."""
    groups: dict[str, np.ndarray] = {}
    for key, row in zip(
        *(k.tolist() for k in sums.keys.values()), np.transpose([*sums.sums.values()]), strict=True
    ):
        name = name_of(key)
        groups[name] = groups[name] + row if name in groups else row
    named = [(name, dict(zip(sums.sums, row.tolist(), strict=True))) for name, row in groups.items()]
    records = [
        (
            name,
            int(own["count"]),
            None if own["unsized"] else int(own["bytes"]),
            *vars(_from_sums(own, complete)).values(),
        )
        for name, own in named + [(OTHER_CALLS, rest)] * (sum(rest.values()) >= 1)
    ]
    columns = ["name", "count", "bytes", *(field.name for field in dataclasses.fields(Overlap))]
    table = pd.DataFrame(records, columns=columns)
    if table["bytes"].isna().any():
        table["bytes"] = pd.Series([record[2] for record in records], dtype=object)
    return table.sort_values("exposed_seconds", ascending=False, kind="stable", ignore_index=True)


def figures(
    trace: Trace, places: Places, time: Sums, tables: Tally
) -> tuple[Overlap, dict[str, pd.DataFrame]]:
    """Summary.overlap and Summary.breakdowns, each of which adds up to the exposed time of the account."""
    namers: dict[str, tuple[str, Callable]] = {
        "site": ("place", places.labels.__getitem__),
        "size": ("size", _size_name),
        "peer": ("peer", lambda peer: f"rank {peer - 2}" if peer > 1 else ("collectives", "unknown")[peer]),
        "communicator": ("communicator", lambda number: _communicator_name(trace.communicators, number)),
        "region": ("region", str),
        "scope": ("scope", SCOPES.__getitem__),
        "function": ("function", str),
        "caller": ("place", places.callers.__getitem__),
        "rank": ("rank", "rank {}".format),
        "phase": ("phase", PHASES.__getitem__),
    }
    of_operations, ns = tables["by scope"].totals(), time.totals()
    exposed = {name: ns[name.removesuffix("_ns")] for name in (*_TIMES, "local_ns")}
    rest = dict.fromkeys(of_operations, 0.0) | {
        name: max(exposed[name] - of_operations[name], 0) for name in _TIMES
    }
    breakdowns = {
        name: _breakdown(tables[f"by {key}"].over(key), name_of, rest, trace.complete)
        for name, (key, name_of) in namers.items()
    }
    overall, kernels = of_operations | exposed, tables["collective kernels"].totals()
    for name in (*_HIDDEN, "outstanding_compute_ns"):
        overall[name] += kernels["hidden_ns"]
    for name in ("outstanding_ns", "observed"):
        overall[name] += kernels["ns"]
    return _from_sums(overall, trace.complete), breakdowns


def without_verdict(
    overlap: Overlap, breakdowns: dict[str, pd.DataFrame]
) -> tuple[Overlap, dict[str, pd.DataFrame]]:
    """Kernels that were not recorded may have hidden any of the time in MPI, and syncs look like compute."""
    tables = {
        key: table.assign(hidden=None, hidden_low=None, hidden_high=None) for key, table in breakdowns.items()
    }
    return dataclasses.replace(overlap, hidden=None, hidden_low=None, hidden_high=None), tables
