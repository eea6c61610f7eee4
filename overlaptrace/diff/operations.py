"""One run's operations, with what is needed to select some of them and to sum their time."""

from functools import cached_property

import numpy as np
import pandas as pd

from overlaptrace.analysis.device_costs import lacks_gpu_data
from overlaptrace.analysis.places import UNKNOWN_PLACE
from overlaptrace.analysis.results import Analysis, Finding
from overlaptrace.analysis.selection import Selected
from overlaptrace.arrays.intervals import Axis, Claims
from overlaptrace.diff.statistics import BATCHES, Measure, total_of
from overlaptrace.trace import NONE, Frame, table


def unfit(analysis: Analysis) -> str | None:
    """Why nothing can be concluded from this trace, if that is so."""
    gaps = analysis.trace.gaps
    if gaps:
        return f"the trace is incomplete. {gaps[0]}" + f" It has {len(gaps) - 1} more gaps." * (len(gaps) > 1)
    if analysis.overlap.apparent is None or not analysis.run_seconds:
        where = f" in {analysis.trace.selection}" * bool(analysis.trace.selection)
        return f"the trace holds no communication{where}."
    return None


def _with_kernels(analysis: Analysis, axis: Axis) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Trace.operations and Analysis.costs, followed by a row for each kernel of NCCL or its like."""
    work = analysis.trace.device_work
    work = work[work["communication"] & (work["mpi_call"] == NONE)]
    if work.empty:
        return analysis.trace.operations, analysis.costs
    start, end = (axis.at(work["rank"], work[edge]) for edge in ("start_ns", "end_ns"))
    claims = Claims(len(work), np.arange(len(work)), start, end, np.ones(len(work)))
    running, hidden = claims.share(claims.held), claims.share(axis.intervals(analysis.compute))
    # The launch places a kernel in a region, so it stands for both the post and the completion.
    launch = work["launch_ns"].where(work["launch_ns"] != NONE, work["start_ns"])
    kernels = table(
        "operations",
        rank=work["rank"],
        kind="collective",
        function=work["name"],
        post_ns=launch,
        complete_ns=launch + 1,
        bytes=work["bytes"],
    )
    costs = pd.DataFrame(
        dict.fromkeys(["hidden_low_ns", "hidden_ns", "hidden_high_ns", "outstanding_compute_ns"], hidden)
    ).assign(
        transfer_ns=running - hidden,
        outstanding_ns=running,
        waiting_ns=0.0,
        overhead_ns=0.0,
        basis="observed",
    )
    return (
        pd.concat([analysis.trace.operations, kernels], ignore_index=True),
        pd.concat([analysis.costs, costs], ignore_index=True),
    )


class Operations:
    """Arrays have a value for each row of `table`. Times are seconds for each rank."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.trace = analysis, analysis.trace
        self.axis = Axis(self.trace)
        self.table, self.costs = rows, costs = _with_kernels(analysis, self.axis)
        self.ranks = len(self.trace.ranks)
        self.run_seconds = analysis.run_seconds / self.ranks
        self.lacks_gpu_data = lacks_gpu_data(self.trace)
        self.is_mpi = np.arange(len(rows)) < len(self.trace.operations)
        self.size = np.maximum(rows["bytes"].to_numpy(), rows["bytes_received"].to_numpy())
        self.selected = Selected(self.trace).touches(rows, "post_ns", "complete_ns")
        self.communicates = (
            self.selected
            & (~rows["kind"].isin(["io", "other"]) & ~rows["state"].isin(["cancelled", "failed"])).to_numpy()
        )
        self.is_io = self.selected & (rows["kind"] == "io").to_numpy()
        site = np.r_[self.trace.calls["site"].to_numpy(), NONE]
        # Rows of Trace.sites. NONE picks the last entry of `labels`.
        self.post_site, self.complete_site = site[rows["post_call"]], site[rows["complete_call"]]
        self.labels = np.array([*self.trace.sites["label"], UNKNOWN_PLACE], object)
        # For each label: the user's own frame, where that is not the one that made the call.
        stacks = zip(self.trace.sites["stack"], self.trace.sites["user_frame"], strict=True)
        self.user_frames: list[Frame | None] = [
            *(stack[at] if at > 0 else None for stack, at in stacks),
            None,
        ]
        self.user_labels = np.array([frame.label if frame else "" for frame in self.user_frames], object)
        self.post = self.axis.at(rows["rank"], rows["post_ns"])
        self.complete = self.axis.at(rows["rank"], rows["complete_ns"])
        self.waiting_ns = costs["waiting_ns"].to_numpy(float)
        self.paid_ns = (costs["transfer_ns"] + costs["overhead_ns"]).to_numpy(float)
        self.exposed_ns = self.waiting_ns + self.paid_ns

    @cached_property
    def _batches(self) -> tuple[np.ndarray, np.ndarray]:
        """Each line's operations are cut up apart, so that a program's phases do not pass for noise."""
        line = pd.factorize(self.labels + "\n" + self.user_labels)[0][self.post_site]
        keys = [self.table["rank"].to_numpy(), line, self.selected, pd.factorize(self.table["function"])[0]]
        groups = pd.Series(self.post).groupby(keys)
        place, count = groups.rank(method="first").to_numpy(int) - 1, groups.transform("size").to_numpy(int)
        batch = np.where(count >= BATCHES, place * BATCHES // count, -1)
        return batch, count / pd.Series(self.post).groupby([*keys, batch]).transform("size").to_numpy()

    def total(self, values_ns: np.ndarray, rows: np.ndarray | slice = slice(None)) -> Measure:
        """Of `values_ns[rows]`."""
        batch, weight = self._batches
        return total_of(values_ns[rows], batch[rows], weight[rows]).times(1e-9 / self.ranks)

    def whole(self, values_ns: np.ndarray, seconds: float) -> Measure:
        """For a figure of the whole run, summed over ranks: some of it may belong to no operation."""
        measure = self.total(values_ns)
        return Measure(seconds / self.ranks, measure.error, measure.freedom)

    def costs_of(self, finding: Finding) -> np.ndarray:
        """In nanoseconds."""
        rows = finding.costs_ns.index.to_numpy(int)
        return np.bincount(rows, finding.costs_ns.to_numpy(float), len(self.table))

    @cached_property
    def region_names(self) -> list[str]:
        regions = self.trace.regions
        return sorted(set(regions["name"][regions["source"] == "marked"]))

    def in_region(self, name: str) -> np.ndarray:
        """Posted or completed inside it, at any depth."""
        regions = self.trace.regions
        inside = self.axis.intervals(regions[(regions["source"] == "marked") & (regions["name"] == name)])
        return inside.within(self.post, self.post + 1) + inside.within(self.complete - 1, self.complete) > 0

    @cached_property
    def starved_by_rank(self) -> np.ndarray:
        """Seconds that each rank was ready to run and had no CPU; 0 where the trace does not say."""
        ranks = self.trace.ranks
        starved_ns = ranks["starved_ns"].to_numpy()
        if self.trace.left_out:  # the kernel's total is of the whole run
            off_cpu = (
                self.analysis.account.groupby("rank")["off_cpu_ns"].sum().reindex(ranks["rank"], fill_value=0)
            )
            starved_ns = np.where(ranks["threads"] == "sampled", off_cpu, starved_ns)
        return np.clip(starved_ns * 1e-9, 0, self.run_seconds)

    @cached_property
    def work_by_rank(self) -> np.ndarray:
        """Seconds of compute and of sleep, without the time that lacked a CPU."""
        seconds, ranks = self.analysis.own_ns * 1e-9, self.trace.ranks
        # With no record of its threads, only the sum of a rank's time without a CPU is known.
        unplaced_ns = (ranks["starved_ns"] * (ranks["threads"] == "none")).to_numpy()
        had_cpu = 1 - np.clip(
            unplaced_ns / np.maximum((ranks["end_ns"] - ranks["start_ns"]).to_numpy(), 1), 0, 1
        )
        return seconds.reindex(ranks["rank"], fill_value=0).to_numpy(float) * had_cpu

    @property
    def starved_seconds(self) -> float:
        """The most exposed time that this can have caused.

        A rank without a CPU holds up all the others. In a large job many such moments coincide, so the sum
        over ranks would excuse anything, and only the two worst ranks count.
        """
        return float(np.sort(self.starved_by_rank)[-2:].sum())
