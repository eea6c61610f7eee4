"""Ranks or threads took turns on a core. Other processes that take the cores are only noted."""

import numpy as np

from overlaptrace.analysis.cores import crowding, machines
from overlaptrace.analysis.evidence import OBSERVED, Evidence
from overlaptrace.analysis.findings.rule import Found, Hits, Rule, Wording
from overlaptrace.arrays import flags_at
from overlaptrace.trace import NONE
from overlaptrace.units import counted, format_ranks, format_seconds

# Beyond this many, a mask is given as a count.
MOST_CORES_NAMED = 4


def _call_after(evidence: Evidence, time: np.ndarray) -> np.ndarray:
    """The communication call that holds each time, or else its rank's next or its last one, or NONE."""
    activity = evidence.activity
    after = np.searchsorted(activity.ends, time, "right")
    calls, rank = np.append(activity.calls, NONE), np.append(activity.axis.rank_of(activity.starts), NONE)
    own = activity.axis.rank_of(time)
    return np.where(
        rank[after] == own, calls[after], np.where(rank[after - 1] == own, calls[after - 1], NONE)
    )


def detect(evidence: Evidence) -> Hits | None:
    found, exposure = evidence.derived(crowding), evidence.exposure
    if not (lost := found.lost & evidence.counted).total:
        return None
    # A call that waited for a peer to get its turn lost that time too.
    held_ns = exposure.waiting_ns - exposure.late_ns - exposure.overslept_ns - exposure.stalled_ns
    rows = np.flatnonzero((held_ns >= 1) & evidence.owned)
    rows = rows[found.crowded.holding(evidence.lifetimes.complete[rows] - 1) != NONE]
    call = np.r_[_call_after(evidence, lost.start), evidence.column("complete_call")[rows]]
    calls = np.flatnonzero(flags_at(call, len(evidence.trace.calls)))

    def by_call(of_stretches: np.ndarray, of_operations: np.ndarray) -> np.ndarray:
        return np.bincount(call + 1, np.r_[of_stretches, of_operations], len(evidence.trace.calls) + 1)[
            calls + 1
        ]

    own_ns, none = lost.end - lost.start, np.zeros(len(rows))
    addends = {
        "own_ns": by_call(own_ns, none),
        "by_binding_ns": by_call(found.beside_idle_core.within(lost.start, lost.end), none),
    }
    cost_ns, end_ns = by_call(own_ns, held_ns[rows]), evidence.column("end_ns", "calls")[calls]
    start_ns = np.minimum(evidence.column("start_ns", "calls")[calls], end_ns - cost_ns.astype(np.int64))
    return Hits(None, calls, cost_ns, OBSERVED, addends=addends, span_ns=(start_ns, end_ns), all_owned=True)


def _cores_text(mask: str) -> str:
    bits = int(mask, 16)
    numbers = [str(number) for number in range(bits.bit_length()) if bits >> number & 1]
    if len(numbers) > MOST_CORES_NAMED:
        return counted(len(numbers), "core")
    return f"core{'s' * (len(numbers) > 1)} {', '.join(numbers)}"


def describe(found: Found) -> Wording:
    ranks, cores, library = found.trace.ranks.set_index("rank"), found.cores, found.context.library
    worst = ranks.loc[found.cost_by("rank").idxmax()]
    sharing = ranks.index[
        (machines(ranks) == machines(ranks)[worst.name]) & (ranks["cpus"] == worst["cpus"])
    ].tolist()
    are_ranks = len(sharing) > int(worst["cpus"], 16).bit_count()
    who = format_ranks(sharing) if are_ranks else f"the threads of {format_ranks(sharing)}"
    by_binding = (
        2 * found.totals["by_binding_ns"] > found.totals["own_ns"] and worst["cpus"] != worst["host_cpus"]
    )
    if library.has_progress_thread and not are_ranks:
        remedy = "MPI's progress thread takes a core too. Turn it off, or give each rank one core more."
    elif by_binding:
        launcher = "--map-by slot:PE=N" if "Open MPI" in library.name else "-bind-to core:N"
        remedy = (
            f"The host has {counted(cores.count, 'core')}, so correct the binding: give each rank a core for "
            f"each of its N threads, with {launcher} or srun -c N, and remove any narrower taskset."
        )
    else:
        needed = max(round(cores.needed), cores.ranks, cores.count + 1)
        remedy = (
            f"The job needs {needed} cores where it has {cores.count}, so spread it over more. On these "
            "alone, run fewer ranks or threads: that gains little, but shows what communication really costs."
        )
    lost = format_seconds(found.totals["own_ns"] * 1e-9)
    return Wording(
        f"{'Ranks' if are_ranks else 'Threads'} take turns on a core.",
        f"{who.capitalize()} may run only on {_cores_text(worst['cpus'])} of {worst['host']}. "
        f"For lack of a core, the ranks stood still for {lost} in all.",
        remedy,
    )


RULE = Rule("shared-core", detect, describe, has_own_cost=True, depth=1, is_about_job=True)
