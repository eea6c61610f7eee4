"""A trace as checks and comparisons read it: in two passes over its windows.

The first gives the summary, and counts each line's operations. The second can then put each operation in its
batch, and tell its part in each finding.
"""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from overlaptrace.analysis import open_run
from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.results import Finding
from overlaptrace.analysis.unseen_polls import REASON, polling_seconds
from overlaptrace.arrays.sums import Sums, Tally, add_up
from overlaptrace.diff.batches import Counts, counts_by_window
from overlaptrace.diff.operations import Batched, Operations
from overlaptrace.diff.statistics import total_of
from overlaptrace.trace.selection import WHOLE_RUN, Selection
from overlaptrace.uncertainty import Measure
from overlaptrace.workers import ALONE, Workers

BatchTallier = Callable[[Batched], Tally]


def _regions(operations: Operations) -> Sums:
    """By name: the exposed time of what is posted inside, and again of what is completed inside."""
    regions, own_ns = operations.regions, operations.exposed_ns * operations.owned
    start, end = (operations.axis.at(regions["rank"], regions[edge]) for edge in ("start_ns", "end_ns"))
    exposed_ns = np.zeros(len(regions))
    for time in (operations.post, operations.complete - 1) if len(regions) else ():
        order = np.argsort(time, kind="stable")
        so_far = np.r_[0, np.cumsum(own_ns[order])]
        exposed_ns += so_far[np.searchsorted(time[order], end)] - so_far[np.searchsorted(time[order], start)]
    return Sums.by({"name": regions["name"].to_numpy(object)}, ns=exposed_ns)


def _count(evidence: Evidence) -> Tally:
    operations, window = Operations(evidence), evidence.window.start_ns
    own = operations.owned & operations.communicates
    return {
        "series of lines": operations.lines.counted(window),
        "series of shapes": operations.shapes.counted(window),
        "marked regions": _regions(operations),
        "operations": Sums.total(
            count=own,
            bytes=operations.size[own],
            mpi=own & operations.is_mpi,
            matched=own & operations.is_matched_kernel,
            io=operations.owned & operations.is_io,
        ),
    }


def _batched(
    tallier: BatchTallier, findings: tuple[Finding, ...], lines: Counts, shapes: Counts, evidence: Evidence
) -> Tally:
    return tallier(Batched(Operations(evidence), findings, lines, shapes))


class Reading:
    """Times are seconds for each rank."""

    def __init__(self, folder: Path, selection: Selection = WHOLE_RUN, workers: Workers = ALONE) -> None:
        self.folder, self.selection, self.workers = folder, selection, workers
        self.run = open_run(folder, selection, workers)
        self.summary, self.tables = self.run.summarise(_count)
        self.trace, self.places = self.run.trace, self.run.context.places
        self.ranks = len(self.trace.ranks)
        self.run_seconds = self.summary.run_seconds / self.ranks
        # The count and the bytes of those that communicate, how many of them are MPI's, and those of `io`.
        self.operations: dict[str, float] = self.tables["operations"].totals()
        self.regions: Sums = self.tables["marked regions"].over("name")

    def tally(self, tallier: BatchTallier) -> Tally:
        """The second pass."""
        windows = [span.start_ns for span in self.run.windows]
        counts = (counts_by_window(self.tables[f"series of {name}"], windows) for name in ("lines", "shapes"))
        talliers = (
            partial(_batched, tallier, self.summary.findings, *own) for own in zip(*counts, strict=True)
        )
        return add_up(self.run.map("Measuring", talliers))

    def total(self, sums: Sums, seconds: float | None = None) -> Measure:
        """From Batched.total. `seconds` is the figure over all ranks, if some of it is no operation's."""
        measure = total_of(sums["batch"], sums["ns"], sums["scaled_ns"]).times(1e-9 / self.ranks)
        return measure if seconds is None else Measure(seconds / self.ranks, measure.error, measure.freedom)

    @property
    def unfit(self) -> str | None:
        """Why nothing can be concluded from this trace, if that is so."""
        if gaps := self.trace.gaps:
            more = f" It has {len(gaps) - 1} more gaps." * (len(gaps) > 1)
            return f"the trace is incomplete. {gaps[0]}{more}"
        if self.summary.overlap.apparent is None or not self.run_seconds:
            where = f" in {self.trace.selection}" * bool(self.trace.selection)
            return f"the trace holds no communication{where}."
        if polling_seconds(self.summary):
            return f"{self.trace.imported_from} {REASON}."
        return None

    @cached_property
    def starved_by_rank(self) -> np.ndarray:
        """Seconds that each rank was ready to run and had no CPU; 0 where the trace does not say."""
        ranks = self.trace.ranks
        starved_ns = ranks["starved_ns"].to_numpy()
        if self.trace.left_out or self.trace.selection:  # the kernel's total is of the whole run
            off_cpu = self.summary.account.groupby("rank")["off_cpu_ns"].sum()
            is_sampled = ranks["threads"] == "sampled"
            starved_ns = np.where(is_sampled, off_cpu.reindex(ranks["rank"], fill_value=0), starved_ns)
        return np.clip(starved_ns * 1e-9, 0, self.run_seconds)

    @cached_property
    def work_by_rank(self) -> np.ndarray:
        """Seconds of compute and of sleep, without the time that lacked a CPU."""
        seconds, ranks = self.summary.own_ns * 1e-9, self.trace.ranks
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
