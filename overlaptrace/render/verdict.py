"""The verdict in plain sentences, shared by every kind of output."""

from collections import Counter
from dataclasses import replace

from overlaptrace.analysis.device_costs import lacks_gpu_data
from overlaptrace.analysis.exposure import EXPOSED_CLASSES
from overlaptrace.analysis.holds import AS_WRITTEN
from overlaptrace.analysis.results import Experiment, LastCall, Overlap, Summary
from overlaptrace.analysis.thresholds import LEAST_PHASE_SHARE, SMALLEST_FINDING
from overlaptrace.analysis.unseen_polls import polling_seconds
from overlaptrace.units import counted, format_ranks, format_seconds

MOSTLY = 2 / 3
# File I/O, and time without a core, enter the verdict from this share of the run.
LARGE_SHARE = 0.1
CLASS_NAMES = {"file_io": "file I/O", "off_cpu": "no CPU"}


def class_name(name: str) -> str:
    """A class of the account, as readers see it."""
    return CLASS_NAMES.get(name, name)


def compute_name(summary: Summary) -> str:
    """With no record of a rank's threads, its sleep looks like work."""
    return "compute or idle" if (summary.trace.ranks["threads"] == "none").any() else "compute"


def percent(share: float) -> str:
    return f"{share:.1%}" if 0.0005 <= share < 0.0095 else f"{share:.0%}"


def hidden_text(overlap: Overlap | Experiment) -> str:
    """'3% (0-8%)', '0-99%' where there is no single figure, or 'unknown'."""
    if overlap.hidden_low is None or overlap.hidden_high is None:
        return "unknown"
    low, high = f"{overlap.hidden_low * 100:.0f}", f"{overlap.hidden_high * 100:.0f}"
    bounds = f"{high}%" if low == high else f"{low}-{high}%"
    return bounds if overlap.hidden is None or low == high else f"{overlap.hidden:.0%} ({bounds})"


def experiment_text(experiment: Experiment) -> str:
    if experiment.saved_seconds is None:
        return f"No figure. {experiment.reason}"
    timed_out = f"; {counted(experiment.timed_out_holds, 'hold')} reached the deadline"
    return (
        f"hidden {hidden_text(experiment)}, which saves {format_seconds(experiment.saved_seconds)} "
        f"of wall time ({experiment.held_steps:,} held steps against {experiment.written_steps:,} as written"
        f"{timed_out * bool(experiment.timed_out_holds)})"
    )


def run_and_exposed(summary: Summary, phase: str | None = None) -> tuple[float, float]:
    """Seconds over all ranks, in the whole run or in one phase."""
    seconds = summary.seconds(phase)
    return sum(seconds.values()) - seconds["paused"], sum(seconds[name] for name in EXPOSED_CLASSES)


def steps_stand_apart(summary: Summary) -> bool:
    """Whether the steps, and also set-up and output, are a real part of the run."""
    steps, _ = run_and_exposed(summary, "steps")
    return 0 < LEAST_PHASE_SHARE * summary.run_seconds <= min(steps, summary.run_seconds - steps)


def _overlap_in_steps(summary: Summary) -> Overlap:
    phases = summary.breakdowns["phase"].dropna(subset="apparent")
    rows = phases[phases["name"] == "steps"]
    # A collective that is only a GPU kernel has no operation, and so is in no breakdown.
    if rows.empty or summary.devices["communication_seconds"].sum():
        return summary.overlap
    return Overlap.of_row(rows.iloc[0])


def _communication(summary: Summary, whole: str, other_costs: bool) -> str:
    overlap, phase, share = summary.overlap, None, summary.overlap.exposed_seconds / summary.run_seconds
    cost, least = f"{percent(share)} of {whole}", summary.bounds_seconds["exposed"][0] / summary.run_seconds
    if lacks_gpu_data(summary.trace):
        return f"No verdict on overlap: GPU data is absent. Communication calls take {cost}."
    if polling := polling_seconds(summary):
        most = percent(share + polling / summary.run_seconds)
        return (
            f"Communication costs between {percent(share)} and {most} of {whole}: "
            f"{summary.trace.imported_from} does not record the Tests that fail."
        )
    if share - least >= max(SMALLEST_FINDING, share / 4):
        return (
            f"Communication costs between {percent(least)} and {cost}: other threads ran meanwhile, and "
            "whether they worked is unknown."
        )
    if steps_stand_apart(summary):
        run, exposed = run_and_exposed(summary, "steps")
        if max(share, exposed / run) >= SMALLEST_FINDING:
            cost = f"{percent(exposed / run)} of the time steps ({percent(share)} of {whole} as a whole)"
            overlap, phase, share = _overlap_in_steps(summary), "steps", exposed / run

    if summary.measured:
        overlap = replace(overlap, hidden=summary.measured.hidden)
    mostly_waiting = share >= SMALLEST_FINDING and (
        summary.seconds(phase)["waiting"] > MOSTLY * run_and_exposed(summary, phase)[1]
    )
    if overlap.hidden is not None and overlap.hidden >= 0.8:
        rest = "What is left, mostly waiting for peers," if mostly_waiting else "What is left"
        return f"Communication is hidden behind compute. {rest} costs {cost}."
    if share < SMALLEST_FINDING and phase:
        return f"Communication costs {cost}, nearly all in set-up and output."
    if share < SMALLEST_FINDING:
        ending = "." if other_costs else ": there is nothing to gain."
        return f"Communication costs under {percent(SMALLEST_FINDING)} of {whole}{ending}"
    if mostly_waiting:
        return f"Communication costs {cost}, mostly in waiting for peers."
    if overlap.hidden is None:
        return f"Communication costs {cost}. How much more of it is hidden cannot be told from this trace."
    if overlap.hidden >= 0.2:
        return f"Communication is only partly hidden. It costs {cost}."
    if overlap.apparent is not None and overlap.apparent >= 0.5:
        return f"Communication looks overlapped, but is not. It costs {cost}."
    return f"Communication is not hidden. It costs {cost}."


def headline(summary: Summary) -> str:
    """What costs most comes first."""
    if not summary.trace.complete:
        if summary.postmortem.deadlock:
            return "No verdict: the job is deadlocked."
        return "No verdict: the trace is incomplete."
    if not summary.run_seconds:
        return "No communication was recorded."
    whole = (
        "the run as written"
        if summary.trace.selection == AS_WRITTEN
        else "the selected part"
        if summary.trace.selection
        else "the kept part"
        if summary.trace.left_out
        else "the run"
    )
    shares = {name: seconds / summary.run_seconds for name, seconds in summary.seconds().items()}
    exposed, file_io, off_cpu = (
        sum(shares[name] for name in EXPOSED_CLASSES),
        shares["file_io"],
        shares["off_cpu"],
    )
    sentences = []
    if off_cpu >= LARGE_SHARE:
        sentences.append((off_cpu, f"The ranks had no CPU for {percent(off_cpu)} of {whole}."))
    if file_io >= max(min(LARGE_SHARE, exposed), SMALLEST_FINDING):
        sentences.append((file_io, f"File I/O takes {percent(file_io)} of {whole}."))
    if summary.overlap.apparent is None:
        sentences.append((0.0, "No communication was recorded."))
    else:
        sentences.append((exposed, _communication(summary, whole, bool(sentences))))
    return " ".join(sentence for _, sentence in sorted(sentences, reverse=True))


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


def last_call_sentences(summary: Summary) -> dict[str, list[int]]:
    """Each with the ranks of which it holds. The likeliest to have stopped first come first.

    That is one that aborted, or else one that is alone at its line, or one that waits for nobody. A rank
    that crashed inside a call seems to wait for a healthy one.
    """
    ranks, postmortem = summary.trace.ranks, summary.postmortem
    aborted = set(ranks["rank"][ranks["ended"] == "aborted"])
    at_line = Counter((call.function, call.site) for call in postmortem.last_calls)

    running = ranks["running"].any()

    def precedence(call: LastCall) -> tuple[bool, ...]:
        is_usual = not running and at_line[call.function, call.site] > 1
        return call.rank not in aborted, call.rank not in postmortem.deadlock, is_usual, bool(call.waits_for)

    said: dict[str, list[int]] = {}
    for call in sorted(postmortem.last_calls, key=precedence):
        said.setdefault(last_call_text(call).removeprefix("was"), []).append(call.rank)
    verbs = ("is", "are") if running else ("was", "were")

    def sentence(words: str, own: list[int]) -> str:
        is_plural = len(set(own)) > 1
        words = words.replace("; its last", "; their last", is_plural)
        return f"{format_ranks(own).capitalize()} {verbs[is_plural]}{words}."

    return {sentence(words, own): own for words, own in said.items()}


def deadlock_text(cycle: tuple[int, ...], most: int = 12) -> str:
    names = [f"rank {rank}" for rank in cycle]
    if len(names) > most:
        names[most - 1 : -1] = [f"{len(names) - most} more"]
    return " -> ".join([*names, names[0]])
