"""What the analyses conclude about a trace: the one thing that they hand to checks and renderers."""

from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from overlaptrace.analysis.cores import Cores
from overlaptrace.trace import Frame, Trace

# docs/metrics.md defines them.
CLASSES = ("compute", "waiting", "transfer", "overhead", "file_io", "off_cpu", "idle", "paused")


class HitBatches(NamedTuple):
    """What tells a finding's hits in any window, and what they cost; see findings/hits.py."""

    batches: np.ndarray
    worst_call_end_ns: int
    worst_cost_ns: float
    rank_costs_ns: pd.Series
    rule: str  # its name


@dataclass(frozen=True)
class Finding:
    kind: str
    site: str  # the line that called MPI
    ranks: tuple[int, ...]
    seconds: float
    basis: str  # "observed", "calibrated" or "inferred"
    count: int  # operations affected
    summary: str  # one plain sentence
    evidence: str
    remedy: str
    # Findings that describe the same seconds share a group. Group 0 costs most.
    group: int
    group_seconds: float
    # The line of the peer that was waited for.
    peer_site: str | None
    # The worst instance: the rank that paid, and when.
    worst_rank: int
    start_ns: int
    end_ns: int
    hits: HitBatches | None = field(default=None, compare=False, repr=False)
    # In an Analysis: the worst instance's rows of Trace.operations, and the cost at each row affected.
    operations: tuple[int, ...] = field(default=(), compare=False)
    costs_ns: pd.Series = field(default_factory=lambda: pd.Series(dtype=float), compare=False, repr=False)
    # The first frame in the user's own code, and the costliest stack, from the MPI call outwards.
    user_site: str | None = None
    stack: tuple[Frame, ...] = ()
    phase: str | None = None  # with most of its cost: "set-up", "steps" or "output"; None without steps
    steps_seconds: float = 0.0  # the part of `seconds` that was paid in the steps
    # Of a finding about lateness: the late ranks had more work, or more sleep, than those that waited.
    imbalance: bool = False
    fix: str = ""  # its key in predict.fixes.FIXES, where that is not its kind
    example: str | None = None  # a few lines that show the remedy, in the program's language
    # It is waiting that goes away when the cause that leads its group is mended.
    follows: bool = False
    # In an Analysis, of a finding about calls alone: the cost at each row of Trace.calls.
    call_costs_ns: pd.Series = field(
        default_factory=lambda: pd.Series(dtype=float), compare=False, repr=False
    )

    # And of one about collectives' kernels: at each row of Trace.device_work.
    kernel_costs_ns: pd.Series = field(
        default_factory=lambda: pd.Series(dtype=float), compare=False, repr=False
    )

    @property
    def leading_site(self) -> str:
        return self.user_site or self.site


@dataclass(frozen=True)
class Overlap:
    """Shares from 0 to 1, None where unknown, and times summed over ranks. See docs/metrics.md."""

    apparent: float | None
    hidden: float | None  # None too where the bounds are more than 50 points apart
    hidden_low: float | None
    hidden_high: float | None
    basis: str | None
    exposed_seconds: float
    waiting_seconds: float
    transfer_seconds: float
    overhead_seconds: float

    @classmethod
    def of_row(cls, row: pd.Series) -> "Overlap":
        """From a row of a breakdown."""
        return cls(**row[list(cls.__dataclass_fields__)].where(row.notna(), None).to_dict())


@dataclass(frozen=True)
class Experiment:
    """What `run --experiment` measured. It has either the first four, or a reason. See docs/experiment.md."""

    hidden: float | None = None
    hidden_low: float | None = None
    hidden_high: float | None = None
    saved_seconds: float | None = None  # of wall time, in a run with no holds
    reason: str | None = None
    # Those that were compared.
    held_steps: int = 0
    written_steps: int = 0
    holds: int = 0
    timed_out_holds: int = 0


@dataclass(frozen=True)
class LastCall:
    """Where one thread of a rank that did not finish was last seen."""

    rank: int
    function: str
    site: str
    state: str  # "open" (it never returned), "polling" or "returned"
    seconds: float  # from its start to the end of the trace
    memory: str | None  # the kind of its buffer
    awaits: str  # in words: "a message from rank 1 (tag 7, 8 B)"
    waits_for: tuple[int, ...]


@dataclass(frozen=True)
class Postmortem:
    last_calls: tuple[LastCall, ...] = ()
    # Each of these ranks waits for the next, and the last for the first.
    deadlock: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Summary:
    """What the report says. Nothing in it grows with the number of calls."""

    # The job's ranks, links and facts. Its other tables are empty, unless this is an Analysis.
    trace: Trace
    # From the end of MPI_Init to the start of MPI_Finalize, summed over ranks.
    run_seconds: float
    wall_seconds: float  # for which at least one rank ran
    # rank, phase, and CLASS_ns for each of CLASSES. Without `paused_ns` they add up to the run.
    account: pd.DataFrame
    own_ns: pd.Series  # by rank: its work, and its sleep for reasons of its own
    # For each class, and for "exposed": the least and the most that it can be, summed over ranks.
    bounds_seconds: dict[str, tuple[float, float]]
    # function, share, samples: where the compute's CPU time went, in native code. The largest first.
    functions: pd.DataFrame
    overlap: Overlap
    # Worst group first, and the worst finding first within a group.
    findings: tuple[Finding, ...]
    # site, ranks, seconds: the waiting that the work before each line began, longest first.
    root_causes: pd.DataFrame
    # site, user_site, test_blocks, start_transfers (True, False or None), basis, count, bytes
    progress: pd.DataFrame
    # cause, rank, seconds: adds up to overlap.exposed_seconds.
    causes: pd.DataFrame
    # "site", "size", "peer", "communicator", "region", "scope", "function", "caller", "rank", "phase" ->
    # name, count, bytes and the fields of Overlap.
    breakdowns: dict[str, pd.DataFrame]
    # function, count, seconds
    calls: pd.DataFrame
    call_rows: int  # rows of Trace.calls, in which a run of folded polls is one
    # matched, unmatched, bytes, received_before_sent
    messages: dict[str, int]
    # rank, step, start_ns, end_ns, warm_up, exposed_ns with its waiting_ns and transfer_ns, and hidden_ns
    # with its bounds. Empty if nothing repeats. Of very many steps in a folder, only some.
    steps: pd.DataFrame
    # count, seconds, exposed_seconds, the same with warm_up_ before each, total and source. None if nothing
    # repeats.
    typical_step: dict[str, Any] | None
    # Sentences for the reader: what is unknown, and which option would settle it.
    notes: tuple[str, ...]
    postmortem: Postmortem
    cores: Cores
    # One row for each GPU of each rank: rank, device, overlap, copy_overlap (NaN with nothing to overlap),
    # and the counts and seconds of analysis.devices.COLUMNS.
    devices: pd.DataFrame
    experiment: Experiment | None = None

    @property
    def groups(self) -> list[list[Finding]]:
        """The findings about the same seconds, each led by its worst."""
        return [list(members) for _, members in groupby(self.findings, lambda finding: finding.group)]

    @property
    def measured(self) -> Experiment | None:
        """The experiment, if it gave a figure."""
        return self.experiment if self.experiment and self.experiment.hidden is not None else None

    def seconds(self, phase: str | None = None) -> dict[str, float]:
        """Each class's time over all ranks, in the whole run or in one phase."""
        rows = self.account if phase is None else self.account[self.account["phase"] == phase]
        return {name: int(rows[f"{name}_ns"].sum()) * 1e-9 for name in CLASSES}

    def account_by_rank(self) -> pd.DataFrame:
        return self.account.groupby("rank")[[f"{name}_ns" for name in CLASSES]].sum()
