"""One window's operations, with what is needed to select some of them and to sum their time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from overlaptrace.analysis import account, overlap
from overlaptrace.analysis.evidence import OBSERVED, Evidence
from overlaptrace.analysis.findings.ranking import in_window
from overlaptrace.analysis.kernel_waits import kernel_waits
from overlaptrace.analysis.results import Finding
from overlaptrace.analysis.selection import Selected
from overlaptrace.arrays.columns import Columns, concatenate
from overlaptrace.arrays.intervals import Claims
from overlaptrace.arrays.sums import Sums
from overlaptrace.diff.batches import Counts, Series
from overlaptrace.diff.statistics import BATCHES, RARE
from overlaptrace.read.device_tables import is_collective_kernel
from overlaptrace.trace import NONE, table


def _kernels(evidence: Evidence, work: pd.DataFrame) -> tuple[pd.DataFrame, Columns]:
    """As rows of Trace.operations, and their costs."""
    own = evidence.derived(kernel_waits)
    claims = Claims(len(work), np.arange(len(work)), own.met, own.end, np.ones(len(work)))
    running, hidden = claims.share(claims.held), claims.share(evidence.derived(account.work))
    # The launch places a kernel in a region, so it stands for both the post and the completion.
    launch = work["launch_ns"].where(work["launch_ns"] != NONE, work["start_ns"])
    rows = table(
        "operations",
        rank=work["rank"],
        kind="collective",
        function=work["name"],
        post_ns=launch,
        complete_ns=launch + 1,
        bytes=work["bytes"],
    )
    costs = dict.fromkeys(evidence.derived(overlap.costs), np.zeros(len(work)))
    costs |= dict.fromkeys(["hidden_low_ns", "hidden_ns", "hidden_high_ns", "outstanding_compute_ns"], hidden)
    costs |= {"waiting_ns": own.waiting_ns, "transfer_ns": running - hidden, "outstanding_ns": running}
    return rows, costs | {"basis": np.full(len(work), OBSERVED)}


class Operations:
    """Arrays have a value for each row of `table`: Trace.operations, then each kernel of NCCL or its like."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.axis, trace = evidence, evidence.activity.axis, evidence.trace
        rows, self.owned, work = trace.operations, evidence.owned, trace.device_work
        self.costs = evidence.derived(overlap.costs) | {"basis": evidence.basis}
        if len(work := work[is_collective_kernel(work)]):
            kernels, costs = _kernels(evidence, work)
            rows = pd.concat([rows, kernels], ignore_index=True) if len(rows) else kernels
            rows = rows.astype({"function": "category"})
            self.costs = concatenate([self.costs, costs])
            self.owned = np.r_[self.owned, evidence.window.holds(work["end_ns"].to_numpy())]
        self.table, self.is_mpi = rows, np.arange(len(rows)) < len(trace.operations)
        self.is_matched_kernel = np.r_[np.zeros(len(trace.operations), bool), work["last_arrival"] != NONE]
        self.size = np.maximum(rows["bytes"].to_numpy(), rows["bytes_received"].to_numpy())
        self.selection = Selected(trace)
        self.selected = self.selection.touches(rows, "post_ns", "complete_ns")
        is_void = (
            rows["kind"].isin(["io", "other"]) | rows["state"].isin(["cancelled", "failed"])
        ).to_numpy()
        self.communicates = self.selected & ~is_void
        self.is_io = self.selected & (rows["kind"] == "io").to_numpy()
        # Rows of Trace.sites, or NONE.
        site = np.hstack((evidence.calls.site, NONE))
        self.post_site, self.complete_site = (site[rows[call]] for call in ("post_call", "complete_call"))
        self.post_place = evidence.places.of_site[self.post_site]
        self.post, self.complete = (self.axis.at(rows["rank"], rows[at]) for at in ("post_ns", "complete_ns"))
        self.paid_ns = self.costs["transfer_ns"] + self.costs["overhead_ns"].astype(float)
        self.exposed_ns = self.costs["waiting_ns"] + self.paid_ns
        self.regions = trace.regions[trace.regions["source"] == "marked"]

    def in_region(self, name: str) -> np.ndarray:
        """Posted or completed inside it, at any depth."""
        inside = self.axis.intervals(self.regions[self.regions["name"] == name])
        return inside.within(self.post, self.post + 1) + inside.within(self.complete - 1, self.complete) > 0

    @cached_property
    def lines(self) -> Series:
        """Of the owned. Each line's are apart, so that a program's phases do not pass for noise."""
        keys = self.table[["rank", "function"]].assign(place=self.post_place, selected=self.selected)
        return Series(keys[self.owned], self.complete[self.owned])

    @cached_property
    def collectives(self) -> pd.DataFrame:
        """function, size (a power of two), ranks, paid_ns and complete_ns of each.

        The window that owns its first member has it.
        """
        trace, rows = (
            self.evidence.trace,
            self.table[["collective", "function", "rank", "comm", "complete_ns"]],
        )
        rows = rows.assign(size=self.size, paid_ns=self.paid_ns, owned=self.owned, counts=self.communicates)
        rows = rows[rows["collective"] != NONE]
        most = rows[rows["counts"]].groupby("collective")[["size", "paid_ns"]].max()
        first = rows.loc[rows.groupby("collective")["rank"].idxmin()[most.index]]
        used, comm = np.unique(first["comm"], return_inverse=True)
        members: list = [trace.communicators["members"].iat[own] if own != NONE else [] for own in used]
        is_own, size = first["owned"].to_numpy(), most["size"].to_numpy(float)
        # The first may lie beyond the margin, or else be in the stretch that a long run has left out.
        if self.evidence.context.windows > 1 and not trace.left_out:
            is_own = is_own & (first["rank"] == np.array([min(own, default=NONE) for own in members])[comm])
        return first[["function", "complete_ns"]].assign(
            size=np.where(size > 0, 2 ** np.round(np.log2(np.maximum(size, 1))), 0).astype(np.int64),
            ranks=np.array([*map(len, members)], np.int64)[comm],
            paid_ns=most["paid_ns"].to_numpy(),
        )[is_own]

    @cached_property
    def shapes(self) -> Series:
        """Of `collectives`."""
        calls = self.collectives
        return Series(calls[["function", "size", "ranks"]], calls["complete_ns"].to_numpy())


@dataclass(frozen=True, eq=False)
class Batched:
    """A window's operations, once the findings and the lengths of all series are known."""

    operations: Operations
    findings: tuple[Finding, ...]
    lines: Counts
    shapes: Counts

    @cached_property
    def _batches(self) -> tuple[np.ndarray, np.ndarray]:
        """Each operation's, and the factor that scales that up to the whole run."""
        owned, (place, count) = self.operations.owned, self.operations.lines.places(self.lines)
        own = place * BATCHES // count
        length = -own * count // BATCHES - -(own + 1) * count // BATCHES
        batch, weight = np.zeros(len(owned), np.int8), np.zeros(len(owned))
        batch[owned], weight[owned] = np.where(count >= BATCHES, own, RARE), count / length
        return batch, weight

    def total(self, values_ns: np.ndarray, rows: np.ndarray | bool = True, **keys: np.ndarray) -> Sums:
        """Of the rows that are flagged and owned, for statistics.total_of."""
        batch, weight = self._batches
        wanted = self.operations.owned & rows
        return Sums.by(keys | {"batch": batch}, wanted, ns=values_ns, scaled_ns=values_ns * weight)

    @cached_property
    def collective_batches(self) -> np.ndarray:
        """Cut as statistics.typical_of cuts."""
        place, count = self.operations.shapes.places(self.shapes)
        length, longer = np.divmod(count, BATCHES)
        batch = np.maximum(place // (length + 1), (place - longer) // np.maximum(length, 1))
        return np.where(count >= BATCHES, batch, RARE)

    @cached_property
    def _findings_here(self) -> tuple[Finding, ...]:
        return in_window(self.findings, self.operations.evidence)

    def costs_of(self, finding: int) -> np.ndarray:
        """In nanoseconds. The cost of a call alone goes to the operation that was posted nearest to it."""
        own, post_call = self._findings_here[finding], self.operations.evidence.operations.post_call
        rows, ns = own.costs_ns.index.to_numpy(int), own.costs_ns.to_numpy(float)
        if len(own.call_costs_ns) and len(post_call):
            order, calls = np.argsort(post_call, kind="stable"), own.call_costs_ns.index.to_numpy(int)
            after = np.searchsorted(post_call[order], calls)
            earlier, later = (order.take(after + side, mode="clip") for side in (-1, 0))
            rows = np.where(abs(calls - post_call[earlier]) < abs(post_call[later] - calls), earlier, later)
            ns = own.call_costs_ns.to_numpy(float)
        if len(own.kernel_costs_ns):
            kernels = self.operations.evidence.derived(kernel_waits).rows
            rows = len(post_call) + np.searchsorted(kernels, own.kernel_costs_ns.index)
            ns = own.kernel_costs_ns.to_numpy(float)
        return np.bincount(rows, ns, len(self.operations.table))
