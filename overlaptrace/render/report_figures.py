"""The terminal report's rows of figures, each a heading and a text."""

from collections.abc import Iterator

import pandas as pd

from overlaptrace.analysis.devices import IDLE_CAUSES
from overlaptrace.analysis.exposure import EXPOSED_CLASSES
from overlaptrace.analysis.results import Overlap, Summary
from overlaptrace.render.verdict import (
    class_name,
    compute_name,
    experiment_text,
    hidden_text,
    percent,
    run_and_exposed,
    steps_stand_apart,
)
from overlaptrace.trace.functions import short_name
from overlaptrace.units import counted, format_seconds

# How many of each thing fit on one screen.
PROGRESS_ROWS, FUNCTIONS, LONGEST_NAME = 3, 3, 40
# With fewer samples, a share is off by more than five points.
FEWEST_SAMPLES = 100
_TESTS = ("MPI_Test", "MPI_Request_get_status", "MPI_Parrived")
Rows = Iterator[tuple[str, str]]


def _time(summary: Summary, everything: bool) -> Rows:
    seconds = summary.seconds()
    paused, parts = seconds.pop("paused"), []
    for name, figure in seconds.items():
        if figure > summary.run_seconds * (0 if everything else 0.005):
            what = compute_name(summary) if name == "compute" else class_name(name)
            parts.append(f"{percent(figure / summary.run_seconds)} {what}")
    aside = f"; {format_seconds(paused)} more was paused" * bool(paused)
    yield "Time", f"{format_seconds(summary.run_seconds)} summed over ranks: {', '.join(parts)}{aside}"


def tells_functions(summary: Summary) -> bool:
    """Whether the samples say where the compute was."""
    return bool(summary.functions["samples"].sum() >= FEWEST_SAMPLES and summary.devices.empty)


def _functions(summary: Summary) -> Rows:
    if tells_functions(summary):
        shares = summary.functions["share"].groupby(summary.functions["function"].map(short_name)).sum()
        top = shares[shares >= 0.01].nlargest(FUNCTIONS).items()
        if parts := [f"{share:.0%} {_shortened(str(name))}" for name, share in top]:
            yield "Compute in", ", ".join(parts)


def _shortened(name: str) -> str:
    """Its outer scopes go first."""
    while len(name) > LONGEST_NAME and "::" in name:
        name = name.partition("::")[2]
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 3]}..."


def _overlap(summary: Summary, everything: bool) -> Rows:
    overlap = summary.overlap
    yield "Overlap", f"apparent {overlap.apparent:.0%}, hidden {hidden_text(overlap)}, {overlap.basis}"
    scopes = summary.breakdowns["scope"].dropna(subset="apparent")
    for _, row in scopes.iterrows() if len(scopes) > 1 else ():
        hidden, exposed = hidden_text(Overlap.of_row(row)), format_seconds(row["exposed_seconds"])
        yield "", f"{row['name']}: hidden {hidden}, exposed {exposed} summed over ranks"
    parts = (f"{format_seconds(getattr(overlap, f'{name}_seconds'))} {name}" for name in EXPOSED_CLASSES)
    yield "Exposed", f"{format_seconds(overlap.exposed_seconds)} summed over ranks = {' + '.join(parts)}"
    if everything:
        causes = summary.causes.groupby("cause")["seconds"].sum().sort_values(ascending=False)
        yield "By cause", " + ".join(f"{format_seconds(time)} {cause}" for cause, time in causes.items())


def _steps(summary: Summary, everything: bool) -> Rows:
    if not (steps := summary.typical_step):
        return
    if steps_stand_apart(summary) or everything:
        parts, ranks = [], summary.account["rank"].nunique()
        for phase in ("set-up", "steps", "output"):
            run, exposed = run_and_exposed(summary, phase)
            if run > summary.run_seconds * (0 if everything else 0.005):
                parts.append(f"{phase} {format_seconds(run / ranks)} ({percent(exposed / run)} exposed)")
        yield "Phases", ", ".join(parts)
    kind = "" if steps["count"] else "warm_up_"
    exposed_time, length = (format_seconds(steps[kind + name]) for name in ("exposed_seconds", "seconds"))
    about = counted(steps["total"], "step")
    if steps["count"] and steps["warm_up_count"]:
        warm_up, first = format_seconds(steps["warm_up_exposed_seconds"]), steps["warm_up_count"]
        about += f"; {warm_up} in the first" if first == 1 else f"; {warm_up} in each of the first {first:,}"
    yield "Each step", f"{exposed_time} exposed of {length} on a rank ({about})"


def _answer(value: bool | None) -> str:
    return "unknown" if value is None else "yes" if value else "no"


def _progress(summary: Summary, everything: bool) -> Rows:
    progress, called = summary.progress, summary.calls["function"]
    answered = progress[progress["test_blocks"].notna() | progress["start_transfers"].notna()]
    has_tests = any(function.startswith(_TESTS) for function in called)
    start = "Start" if any(function.startswith("MPI_Start") for function in called) else "Posting"
    lines = []
    for row in (progress if everything else answered).itertuples():
        answers = f"Test blocks: {_answer(row.test_blocks)}. " * has_tests
        answers += f"{start} begins transfer: {_answer(row.start_transfers)}."
        lines.append(f"{row.user_site or row.site}  {answers} ({row.basis})")
    # A library may make several calls, with one answer, for one line of the user's.
    for number, line in enumerate(list(dict.fromkeys(lines))[: None if everything else PROGRESS_ROWS]):
        yield "Progress" * (number == 0), line


def _devices(summary: Summary, everything: bool) -> Rows:
    """Summed over all GPUs."""
    if (devices := summary.devices).empty:
        return
    sums, host = devices.sum(), devices.drop_duplicates("rank")["host_seconds"].sum()
    yield (
        "GPU",
        f"{format_seconds(sums['compute_seconds'])} of compute summed over {counted(len(devices), 'GPU')} "
        f"({counted(int(sums['kernels']), 'kernel')}); {format_seconds(host)} of host time beside it",
    )
    for name, time, share in (
        ("communication kernels", "communication_seconds", "overlap"),
        ("copies inside MPI", "copy_seconds", "copy_overlap"),
    ):
        if sums[time]:
            beside = (devices[time] * devices[share]).sum() / sums[time]
            text = f"{format_seconds(sums[time])} of {name}, {beside:.1%} beside compute"
            if everything and len(devices) > 1:
                each = devices.dropna(subset=share)[["rank", "device", share]].itertuples(index=False)
                text += f" ({', '.join(f'rank {r} GPU {d}: {value:.1%}' for r, d, value in each)})"
            yield "", text
    idle = pd.Series({cause: sums[f"idle_{cause}_seconds"] for cause in IDLE_CAUSES})
    if len(idle := idle[idle > idle.sum() * (0 if everything else 0.005)].sort_values(ascending=False)):
        split = " + ".join(f"{format_seconds(seconds)} {cause}" for cause, seconds in idle.items())
        yield "GPU idle", f"{format_seconds(sums['idle_seconds'])} summed over GPUs = {split}"


def figure_rows(summary: Summary, everything: bool) -> Rows:
    if summary.run_seconds:
        yield from _time(summary, everything)
        yield from _functions(summary)
    if summary.experiment:
        yield "Experiment", experiment_text(summary.experiment)
    if summary.overlap.apparent is not None:
        yield from _overlap(summary, everything)
        yield from _steps(summary, everything)
        yield from _progress(summary, everything)
    yield from _devices(summary, everything)
