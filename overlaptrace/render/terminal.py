"""The report for a terminal: one screen, worst first. All text goes out as text, never as markup."""

import itertools
from collections.abc import Iterator, Sequence

import pandas as pd
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from overlaptrace.analysis.device_costs import lacks_gpu_data
from overlaptrace.analysis.devices import IDLE_CAUSES
from overlaptrace.analysis.findings import DEVICE_RULES
from overlaptrace.analysis.library import library
from overlaptrace.analysis.recorder_overhead import recorder_overhead
from overlaptrace.analysis.results import Finding, Overlap, Summary
from overlaptrace.predict import Gain, Outlook
from overlaptrace.render.outlook import gain_text, needs_spare_core, outlook_rows, short_gain
from overlaptrace.render.report_json import clock_error_seconds
from overlaptrace.render.verdict import deadlock_text, headline, hidden_text, last_call_text, percent
from overlaptrace.units import format_bytes, format_ranks, format_seconds, printable

# How many of each thing fit on one screen.
GROUPS, FINDINGS_IN_GROUP, PROGRESS_ROWS, GAPS, LAST_CALLS, BREAKDOWN_ROWS = 3, 3, 3, 5, 8, 12
PATH_LINES = 2
WIDEST_COLUMNS = 110
# Exposed time under no finding is pointed out from this share of the run.
NOTABLE_SHARE = 0.03


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _grid(rows: Sequence[tuple[str, str]]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for name, value in rows:
        grid.add_row(name, _text(value))
    return grid


def _about(summary: Summary) -> str:
    trace = summary.trace
    present = max((trace.ranks["ended"] != "missing").sum(), 1)
    hosts = len(set(filter(None, trace.hosts)))
    parts = [
        f"imported from {trace.imported_from}" if trace.imported_from else trace.command,
        _count(len(trace.ranks), "rank") + f" on {hosts} hosts" * (hosts > 1),
        library(trace).name,
    ]
    parts.append(format_seconds(summary.run_seconds / present))
    totals = summary.messages
    if totals["matched"] or totals["unmatched"]:
        unmatched = f", {totals['unmatched']:,} unmatched" * bool(totals["unmatched"])
        parts.append(f"{_count(totals['matched'], 'message')} ({format_bytes(totals['bytes'])}{unmatched})")
    if hosts > 1 and (error := clock_error_seconds(trace)) is not None:
        parts.append(f"clocks within {format_seconds(error)}")
    return ", ".join(filter(None, parts))


def _recorder_cost(ranks: pd.DataFrame) -> Iterator[Text]:
    if overhead := recorder_overhead(ranks):
        share = "under 0.1%" if overhead.share < 0.001 else f"{overhead.share:.{int(overhead.share < 0.1)}%}"
        yield _text(f"Recording cost about {format_seconds(overhead.seconds)}, {share} of the run.", "dim")


def _overlap_of(row: pd.Series) -> Overlap:
    return Overlap(**row[list(Overlap.__dataclass_fields__)].where(row.notna(), None).to_dict())


def _answer(value: bool | None) -> str:
    return "unknown" if value is None else "yes" if value else "no"


def _figures(summary: Summary, everything: bool) -> Iterator[tuple[str, str]]:
    overlap = summary.overlap
    if overlap.apparent is None:
        return
    yield "Overlap", f"apparent {overlap.apparent:.0%}, hidden {hidden_text(overlap)}, {overlap.basis}"
    scopes = summary.breakdowns["scope"].dropna(subset="apparent")
    for _, row in scopes.iterrows() if len(scopes) > 1 else ():
        yield (
            "",
            f"{row['name']}: hidden {hidden_text(_overlap_of(row))}, "
            f"exposed {format_seconds(row['exposed_seconds'])}",
        )
    parts = {
        "waiting": overlap.waiting_seconds,
        "transfer": overlap.transfer_seconds,
        "overhead": overlap.overhead_seconds,
    }
    split = " + ".join(f"{format_seconds(seconds)} {name}" for name, seconds in parts.items())
    yield "Exposed", f"{format_seconds(overlap.exposed_seconds)} over all ranks = {split}"
    if everything:
        causes = summary.causes.groupby("cause")["seconds"].sum().sort_values(ascending=False)
        yield (
            "By cause",
            " + ".join(f"{format_seconds(seconds)} {cause}" for cause, seconds in causes.items()),
        )
    if steps := summary.typical_step:
        yield (
            "Each step",
            f"{format_seconds(steps['exposed_seconds'])} exposed of {format_seconds(steps['seconds'])} "
            f"({_count(steps['count'], 'step')}; "
            f"{format_seconds(steps['warm_up_exposed_seconds'])} in {steps['warm_up_count']} of warm-up)",
        )
    progress = summary.progress
    answered = progress[progress["test_blocks"].notna() | progress["start_transfers"].notna()]
    for number, row in enumerate((progress if everything else answered[:PROGRESS_ROWS]).itertuples()):
        answers = (
            f"Test blocks: {_answer(row.test_blocks)}. Start begins transfer: {_answer(row.start_transfers)}."
        )
        yield "Progress" * (number == 0), f"{row.site}  {answers} ({row.basis})"


def _device_figures(summary: Summary, everything: bool) -> Iterator[tuple[str, str]]:
    """Summed over all GPUs."""
    if (devices := summary.devices).empty:
        return
    sums, host = devices.sum(), devices.drop_duplicates("rank")["host_seconds"].sum()
    yield (
        "GPU",
        f"{format_seconds(sums['compute_seconds'])} of compute on {_count(len(devices), 'GPU')} "
        f"({_count(int(sums['kernels']), 'kernel')}); {format_seconds(host)} of host time beside it",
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
        yield "GPU idle", f"{format_seconds(sums['idle_seconds'])} = {split}"


def _title(finding: Finding, gain: Gain | None, run_seconds: float) -> Text:
    cost = f"{format_seconds(finding.seconds)} ({percent(finding.seconds / run_seconds)})"
    cost += f", a fix gains {short_gain(gain)}" if gain else ""
    details = f" at {finding.site}: {cost}, {format_ranks(list(finding.ranks))}, {finding.basis}"
    return Text.assemble((finding.kind, "bold yellow"), printable(details))


def _findings(summary: Summary, outlook: Outlook, everything: bool) -> Iterator[RenderableType]:
    gains = {finding: outlook.gain(number) for number, finding in enumerate(summary.findings)}
    groups = [
        list(members) for _, members in itertools.groupby(summary.findings, lambda finding: finding.group)
    ]
    left_out = len(summary.findings)
    for number, (lead, *others) in enumerate(groups if everything else groups[:GROUPS], start=1):
        others = others if everything else others[: FINDINGS_IN_GROUP - 1]
        left_out -= 1 + len(others)
        title = Text.assemble(f"{number}. ", _title(lead, gains[lead], summary.run_seconds))
        lines = [_text(f"{lead.summary} {lead.evidence}")]
        if others and abs(lead.group_seconds - lead.seconds) > 0.05 * lead.seconds:
            once = (
                f"{format_seconds(lead.group_seconds)} ({percent(lead.group_seconds / summary.run_seconds)})"
            )
            title.append(f"; {once} with those below")
        yield title
        for other in others:
            lines.append(
                Text.assemble(("same messages: ", "dim"), _title(other, gains[other], summary.run_seconds))
            )
            # A GPU finding has a cause and a remedy of its own, whichever finding leads its group.
            if everything or any(rule.kind == other.kind for rule in DEVICE_RULES):
                lines.append(_text(f"{other.summary} {other.evidence} {other.remedy}"))
        lines.append(Text.assemble(("Fix: ", "green"), printable(lead.remedy)))
        if (gain := gains[lead]) and (everything or needs_spare_core(gain)):
            lines.append(Text.assemble(("Gain: ", "green"), gain_text(gain)))
        yield from (Padding(line, (0, 0, 0, 3), expand=False) for line in lines)
    if left_out:
        yield _text(
            f"{_count(left_out, 'smaller finding')} not shown; see `overlaptrace report --all`.", "dim"
        )
    everything_seen = summary.trace.complete and not lacks_gpu_data(summary.trace)
    if not groups and everything_seen and summary.overlap.apparent is not None:
        yield _text("No finding costs 1% of the run or more.")
    unexplained = summary.overlap.exposed_seconds - sum(group[0].group_seconds for group in groups)
    lines_by_cost = summary.breakdowns["site"][:PROGRESS_ROWS]
    if unexplained >= max(NOTABLE_SHARE * summary.run_seconds, summary.overlap.exposed_seconds / 2) and len(
        lines_by_cost
    ):
        worst = ", ".join(
            f"{row.name} ({format_seconds(row.exposed_seconds)})" for row in lines_by_cost.itertuples()
        )
        yield _text(f"{format_seconds(unexplained)} is under no finding. The costliest lines: {worst}.")


def _incomplete(summary: Summary, everything: bool) -> Iterator[RenderableType]:
    gaps, postmortem = summary.trace.gaps, summary.postmortem
    lines = list(gaps if everything else gaps[:GAPS])
    if len(gaps) > len(lines):
        lines.append(f"And {len(gaps) - len(lines)} more gaps.")
    if postmortem.deadlock:
        lines.append(f"Deadlock, each waiting for the next: {deadlock_text(postmortem.deadlock)}")
    # A rank that waits for nobody is the likeliest to have stopped first.
    calls = sorted(
        postmortem.last_calls, key=lambda call: (call.rank not in postmortem.deadlock, bool(call.waits_for))
    )
    alike: dict[str, list[int]] = {}
    for call in calls:
        alike.setdefault(last_call_text(call), []).append(call.rank)
    running = summary.trace.ranks["running"].any()
    for text, ranks in itertools.islice(alike.items(), None if everything else LAST_CALLS):
        verb = [["was", "were"], ["is", "are"]][int(running)][len(set(ranks)) > 1]
        lines.append(f"{format_ranks(ranks).capitalize()} {verb}{text.removeprefix('was')}.")
    if not everything and len(alike) > LAST_CALLS:
        lines.append("See `overlaptrace report --all` for the other ranks.")
    yield from (_text(line, "red") for line in lines)


def _breakdown(summary: Summary, key: str, everything: bool) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column(f"By {key}", overflow="fold")
    for heading in ("operations", "bytes", "exposed", "waiting", "transfer", "hidden"):
        table.add_column(heading, justify="right", no_wrap=True)
    rows = summary.breakdowns[key]
    for _, row in (rows if everything else rows[:BREAKDOWN_ROWS]).iterrows():
        times = (format_seconds(row[f"{part}_seconds"]) for part in ("exposed", "waiting", "transfer"))
        table.add_row(
            _text(row["name"]),
            f"{row['count']:,}",
            format_bytes(row["bytes"]),
            *times,
            hidden_text(_overlap_of(row)),
        )
    if not everything and len(rest := rows[BREAKDOWN_ROWS:]):
        table.add_row(
            f"({len(rest)} more)",
            f"{rest['count'].sum():,}",
            "",
            format_seconds(rest["exposed_seconds"].sum()),
        )
    return table


def print_report(
    summary: Summary,
    *,
    stderr: bool = False,
    everything: bool = False,
    by: Sequence[str] = (),
    outlook: Outlook | None = None,
) -> None:
    outlook = outlook or Outlook()
    console = Console(stderr=stderr, highlight=False, markup=False, emoji=False)
    console.width = min(console.width, WIDEST_COLUMNS) if console.is_terminal else WIDEST_COLUMNS
    blocks: list[list[RenderableType]] = [
        [_text(headline(summary), "bold"), _text(_about(summary), "dim")],
        list(_incomplete(summary, everything)),
    ]
    figures = [*_figures(summary, everything), *_device_figures(summary, everything)]
    if figures := [*figures, *outlook_rows(outlook, None if everything else PATH_LINES)]:
        caveat = [] if summary.trace.complete else [_text("These figures cover only what was recorded.")]
        blocks.append([*caveat, _grid(figures)])
    blocks.append(list(_findings(summary, outlook, everything)))
    blocks += [[_breakdown(summary, key, everything)] for key in by]
    blocks.append([_text(f"Note: {note}") for note in (*summary.notes, outlook.note) if note])
    blocks[0] += _recorder_cost(summary.trace.ranks)
    with console.capture() as capture:
        for number, block in enumerate(filter(None, blocks)):
            for item in [Text()] * bool(number) + block:
                console.print(item)
    lines = (line.rstrip() for line in capture.get().splitlines())
    encoding = console.encoding
    print("\n".join(lines).encode(encoding, "replace").decode(encoding), file=console.file, flush=True)
