"""The report for a terminal: one screen, worst first."""

import itertools
from collections.abc import Iterator, Sequence

import pandas as pd
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from overlaptrace.analysis.library import library
from overlaptrace.analysis.recorder_overhead import recorder_overhead
from overlaptrace.analysis.results import Summary
from overlaptrace.predict import Outlook
from overlaptrace.render.outlook import outlook_rows, root_cause_texts
from overlaptrace.render.report_figures import figure_rows
from overlaptrace.render.report_findings import finding_lines
from overlaptrace.render.report_json import clock_error_seconds
from overlaptrace.render.report_parts import text
from overlaptrace.render.report_tables import tables
from overlaptrace.render.verdict import deadlock_text, headline, last_call_sentences
from overlaptrace.units import counted, format_bytes, format_seconds

# How many of each thing fit on one screen.
GAPS, LAST_CALLS, PATH_LINES = 5, 8, 2
WIDEST_COLUMNS = 110


def _grid(rows: Sequence[tuple[str, str]]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for name, value in rows:
        grid.add_row(name, text(value))
    return grid


def _about(summary: Summary) -> str:
    trace = summary.trace
    hosts = len(set(filter(None, trace.hosts)))
    parts = [
        f"imported from {trace.imported_from}" if trace.imported_from else trace.command,
        f"job {trace.job} of {len(trace.jobs):,}" * bool(trace.jobs),
        counted(len(trace.ranks), "rank") + f" on {hosts} hosts" * (hosts > 1),
        library(trace).name,
    ]
    parts.append(
        f"{format_seconds(summary.wall_seconds)} of wall time"
        + f" in {trace.selection}" * bool(trace.selection)
        + " at the run's start and end" * bool(trace.left_out and not trace.selection)
    )
    totals = summary.messages
    if totals["matched"] or totals["unmatched"]:
        unmatched = f", {totals['unmatched']:,} unmatched" * bool(totals["unmatched"])
        parts.append(f"{counted(totals['matched'], 'message')} ({format_bytes(totals['bytes'])}{unmatched})")
    if hosts > 1 and (error := clock_error_seconds(trace)) is not None:
        parts.append(f"clocks within {format_seconds(error)}")
    return ", ".join(filter(None, parts))


def _recorder_cost(ranks: pd.DataFrame) -> Iterator[Text]:
    if overhead := recorder_overhead(ranks):
        share = "under 0.1%" if overhead.share < 0.001 else f"{overhead.share:.{int(overhead.share < 0.1)}%}"
        yield text(
            f"Recording cost about {format_seconds(overhead.seconds)} summed over ranks, {share} of the run.",
            "dim",
        )


def _incomplete(summary: Summary, everything: bool) -> Iterator[RenderableType]:
    gaps, postmortem = summary.trace.gaps, summary.postmortem
    lines = list(gaps if everything else gaps[:GAPS])
    if len(gaps) > len(lines):
        lines.append(f"And {len(gaps) - len(lines)} more gaps.")
    if postmortem.deadlock:
        lines.append(f"Deadlock, each waiting for the next: {deadlock_text(postmortem.deadlock)}")
    alike = last_call_sentences(summary)
    lines += itertools.islice(alike, None if everything else LAST_CALLS)
    if not everything and len(alike) > LAST_CALLS:
        lines.append("See `overlaptrace report --all` for the other ranks.")
    yield from (text(line, "red") for line in lines)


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
        [text(headline(summary), "bold"), text(_about(summary), "dim")],
        list(_incomplete(summary, everything)),
    ]
    if figures := [
        *figure_rows(summary, everything),
        *outlook_rows(outlook, None if everything else PATH_LINES),
        *(("Root cause" * (n == 0), line) for n, line in enumerate(root_cause_texts(summary, everything))),
    ]:
        caveat = [] if summary.trace.complete else [text("These figures cover only what was recorded.")]
        blocks.append([*caveat, _grid(figures)])
    blocks.append(list(finding_lines(summary, outlook, everything)))
    blocks += [[table] for key in by for table in tables(summary, key, everything)]
    blocks.append([text(f"Note: {note}") for note in (*summary.notes, outlook.note) if note])
    blocks[0] += _recorder_cost(summary.trace.ranks)
    with console.capture() as capture:
        for number, block in enumerate(filter(None, blocks)):
            for item in [Text()] * bool(number) + block:
                console.print(item)
    lines = (line.rstrip() for line in capture.get().splitlines())
    encoding = console.encoding
    print("\n".join(lines).encode(encoding, "replace").decode(encoding), file=console.file, flush=True)
