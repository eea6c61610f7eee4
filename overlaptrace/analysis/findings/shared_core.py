"""Ranks or threads took turns on a core. Other processes that take the cores are only noted."""

import numpy as np

from overlaptrace.analysis.cores import crowding
from overlaptrace.analysis.evidence import OBSERVED, Evidence
from overlaptrace.analysis.findings.rule import Found, Hits, Rule, Wording
from overlaptrace.analysis.threads import machines
from overlaptrace.arrays import starts_run
from overlaptrace.trace import NONE
from overlaptrace.units import counted, format_ranks, format_seconds

# Beyond this many, a mask is given as a count.
MOST_CORES_NAMED = 4


def _stretches(evidence: Evidence) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cuts each rank's time at the ends of its calls: the call, and the start and end of its stretch."""
    activity, rank = evidence.activity, evidence.calls.rank
    is_last = np.roll(starts_run(rank), -1)
    calls = np.flatnonzero(~evidence.calls.has("role", "local") | is_last)
    calls = calls[np.argsort(activity.call_end[calls], kind="stable")]
    end, origin, is_first = (
        activity.call_end[calls],
        activity.axis.origin_of(rank[calls]),
        starts_run(rank[calls]),
    )
    start = np.where(is_first, origin, np.roll(end, 1))
    return calls, start, np.where(np.roll(is_first, -1), origin + activity.axis.span, end)


def detect(evidence: Evidence) -> Hits | None:
    found, exposure = evidence.derived(crowding), evidence.exposure
    if not (lost := found.lost & evidence.counted).total:
        return None
    # A call that waited for a peer to get its turn lost that time too.
    held_ns = exposure.starved_ns
    rows = np.flatnonzero((held_ns >= 1) & evidence.owned)
    rows = rows[found.crowded.holding(evidence.lifetimes.complete[rows] - 1) != NONE]
    calls, start, end = _stretches(evidence)
    waited_ns = np.bincount(
        evidence.operations.complete_call[rows] + 1, held_ns[rows], len(evidence.calls) + 1
    )
    cost_ns = (own_ns := lost.within(start, end)) + waited_ns[calls + 1]
    calls, start, end, own_ns, cost_ns = (
        values[cost_ns > 0] for values in (calls, start, end, own_ns, cost_ns)
    )
    turns = found.lost.start[evidence.core.holding(found.lost.start) != NONE]
    addends = {
        "own_ns": own_ns,
        "by_binding_ns": (found.beside_idle_core & lost).within(start, end),
        "turns": np.searchsorted(turns, end) - np.searchsorted(turns, start),
    }
    run, axis = evidence.activity.run, evidence.activity.axis
    shown = axis.table(np.maximum(start, (~run).last_end(end - 1)), evidence.activity.call_end[calls])
    span_ns = np.minimum(shown["start_ns"], shown["end_ns"] - 1).to_numpy(), shown["end_ns"].to_numpy()
    return Hits(None, calls, cost_ns, OBSERVED, addends=addends, span_ns=span_ns, all_owned=True)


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
        calls=max(round(found.totals["turns"]), 1),
    )


RULE = Rule("shared-core", detect, describe, has_own_cost=True, depth=1, is_about_job=True)
