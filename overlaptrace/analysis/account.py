"""The account of time: each moment of a rank is in one class. Every figure of time is a sum over it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.intervals import Intervals
from overlaptrace.analysis.phases import PHASES
from overlaptrace.analysis.results import CLASSES
from overlaptrace.team.statistics import totals
from overlaptrace.trace import NONE

MOST_FUNCTIONS = 100


@dataclass(frozen=True)
class Account:
    """Disjoint stretches of the axis. What none of them holds of the run is compute."""

    exposed: Intervals  # waiting and transfer, with overhead for the rest
    waiting: Intervals
    transfer: Intervals
    file_io: Intervals
    off_cpu: Intervals
    idle: Intervals
    paused: Intervals  # outside the run

    def within(self, run: Intervals, start: np.ndarray, end: np.ndarray) -> dict[str, np.ndarray]:
        """The nanoseconds of each class in each of these intervals."""
        ns = {name: time.within(start, end) for name, time in vars(self).items()}
        exposed = ns.pop("exposed")
        ns["overhead"] = exposed - ns["waiting"] - ns["transfer"]
        ns["compute"] = run.within(start, end) - exposed - ns["file_io"] - ns["off_cpu"] - ns["idle"]
        return {name: ns[name] for name in CLASSES}


def account(charged: Evidence, on_gpu: Intervals) -> Account:
    """`on_gpu` is the exposed time that belongs to no call."""
    trace, activity, exposure = charged.trace, charged.activity, charged.exposure
    return Account(
        exposed=exposure.exposed,
        waiting=exposure.waiting,
        transfer=exposure.transfer | on_gpu if on_gpu.total else exposure.transfer,
        file_io=activity.file_io.time() - on_gpu,
        off_cpu=(activity.off_cpu & activity.run) - on_gpu,
        idle=(activity.idle & activity.run) - on_gpu,
        paused=(activity.axis.intervals(trace.ranks) - activity.recorded)
        - activity.axis.intervals(trace.unselected),
    )


def by_phase(evidence: Evidence, time: Account) -> pd.DataFrame:
    """This block's rows of Summary.account."""
    rank, edges = evidence.trace.ranks["rank"].to_numpy(), evidence.phases.edges
    ns = time.within(evidence.activity.run, edges[:, :-1].ravel(), edges[:, 1:].ravel())
    table = pd.DataFrame(
        {
            "rank": rank.repeat(len(PHASES)),
            "phase": pd.Categorical(PHASES * len(rank), PHASES),
            **{f"{name}_ns": values for name, values in ns.items()},
        }
    )
    return table[sum(ns.values()) > 0]


def aside(evidence: Evidence, time: Account) -> pd.DataFrame:
    """Analysis.aside."""
    names = ("file_io", "off_cpu", "idle", "paused")
    parts = [getattr(time, name) for name in names]
    start, end = (np.concatenate([getattr(part, edge) for part in parts]) for edge in ("start", "end"))
    order, code = np.argsort(start), np.arange(len(names)).repeat([len(part.start) for part in parts])
    table = evidence.activity.axis.table(start[order], end[order])
    return table.assign(kind=pd.Categorical.from_codes(code[order], pd.Index(names)))


def wall_ns(evidence: Evidence) -> int:
    """How long at least one rank's run lasted."""
    own = evidence.activity.axis.table(evidence.activity.run.start, evidence.activity.run.end)
    united = Intervals.union(own["start_ns"].to_numpy(), own["end_ns"].to_numpy())

    def unite(parts: list[tuple[np.ndarray, np.ndarray]]) -> int:
        return Intervals.union(*map(np.concatenate, zip(*parts, strict=True))).total

    return evidence.team.combine((united.start, united.end), unite)


def compute_functions(evidence: Evidence) -> pd.DataFrame:
    """Summary.functions: the samples of every thread that was at work."""
    samples, activity = evidence.trace.samples, evidence.activity
    time = activity.axis.at(samples["rank"], samples["time_ns"])
    at_work = ~activity.threads.sampled_in_mpi & ~samples["spinning"].to_numpy()
    at_work &= activity.run.holding(time) != NONE
    names = samples["function"].cat.categories
    codes, cpu_ns = samples["function"].cat.codes.to_numpy(), samples["cpu_ns"].to_numpy()
    counts, ns = totals(evidence.team, codes[at_work], len(names), at_work[at_work], cpu_ns[at_work])
    top = np.argsort(-ns, kind="stable")[: min(np.count_nonzero(ns), MOST_FUNCTIONS)]
    return pd.DataFrame(
        {"function": names[top], "share": ns[top] / max(ns.sum(), 1), "samples": counts[top].astype(np.int64)}
    )
