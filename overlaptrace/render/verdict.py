"""The verdict in plain sentences, shared by every kind of output."""

from overlaptrace.analysis.device_costs import lacks_gpu_data
from overlaptrace.analysis.ranking import SMALLEST_SHARE
from overlaptrace.analysis.results import LastCall, Overlap, Summary
from overlaptrace.units import format_seconds

MOSTLY = 2 / 3


def percent(share: float) -> str:
    return f"{share:.1%}" if 0.0005 <= share < 0.0095 else f"{share:.0%}"


def hidden_text(overlap: Overlap) -> str:
    """'3% (0-8%)', '0-99%' where there is no single figure, or 'unknown'."""
    if overlap.hidden_low is None or overlap.hidden_high is None:
        return "unknown"
    low, high = f"{overlap.hidden_low * 100:.0f}", f"{overlap.hidden_high * 100:.0f}"
    bounds = f"{high}%" if low == high else f"{low}-{high}%"
    return bounds if overlap.hidden is None or low == high else f"{overlap.hidden:.0%} ({bounds})"


def headline(summary: Summary) -> str:
    overlap = summary.overlap
    if not summary.trace.complete:
        if summary.postmortem.deadlock:
            return "No verdict: the job is deadlocked."
        return "No verdict: the trace is incomplete."
    if overlap.apparent is None:
        return "No communication was recorded."
    share = overlap.exposed_seconds / summary.run_seconds if summary.run_seconds else 0
    cost = f"{percent(share)} of the run"
    if lacks_gpu_data(summary.trace):
        return f"No verdict on overlap: GPU data is absent. Communication calls take {cost}."
    mostly_waiting = overlap.waiting_seconds > MOSTLY * overlap.exposed_seconds and share >= SMALLEST_SHARE
    if overlap.hidden is not None and overlap.hidden >= 0.8:
        rest = "What is left, mostly waiting for peers," if mostly_waiting else "What is left"
        return f"Communication is hidden behind compute. {rest} costs {cost}."
    if share < SMALLEST_SHARE:
        return f"Communication costs under {percent(SMALLEST_SHARE)} of the run: there is nothing to gain."
    if mostly_waiting:
        return f"Communication costs {cost}, mostly in waiting for peers."
    if overlap.hidden is None:
        return f"Communication costs {cost}. How much more of it is hidden cannot be told from this trace."
    if overlap.hidden >= 0.2:
        return f"Communication is only partly hidden. It costs {cost}."
    if overlap.apparent >= 0.5:
        return f"Communication looks overlapped, but is not. It costs {cost}."
    return f"Communication is not hidden. It costs {cost}."


def last_call_text(call: LastCall) -> str:
    """What follows 'rank N'."""
    place = f"{call.function} at {call.site}"
    if call.state == "returned":
        return f"was outside MPI; its last call was {place}"
    text = f"was in {place}" if call.state == "open" else f"was polling with {place}"
    if call.memory:
        text += f", on {call.memory} memory" if call.memory != "unknown" else ", on memory of unknown kind"
    if call.seconds >= 1 and call.state == "open":
        text += f", for {format_seconds(call.seconds)}"
    return f"{text}, waiting for {call.awaits}" if call.awaits else text


def deadlock_text(cycle: tuple[int, ...], most: int = 12) -> str:
    names = [f"rank {rank}" for rank in cycle]
    if len(names) > most:
        names[most - 1 : -1] = [f"{len(names) - most} more"]
    return " -> ".join([*names, names[0]])
