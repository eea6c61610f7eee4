"""The tables that `report --by` adds."""

from collections.abc import Iterator

import pandas as pd
from rich.table import Table

from overlaptrace.analysis.results import CLASSES, Overlap, Summary
from overlaptrace.render.report_parts import text
from overlaptrace.render.verdict import class_name, hidden_text
from overlaptrace.units import format_bytes, format_seconds

ROWS = 12


def _table(first: str, *others: str) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column(first, overflow="fold")
    for heading in others:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def _breakdown(rows: pd.DataFrame, key: str, most: int) -> Table:
    first = "By rank" if key == "rank" else f"By {key}, summed over ranks"
    table = _table(first, "operations", "bytes", "exposed", "waiting", "transfer", "hidden")
    for _, row in rows[:most].iterrows():
        times = (format_seconds(row[f"{part}_seconds"]) for part in ("exposed", "waiting", "transfer"))
        hidden = hidden_text(Overlap.of_row(row))
        size = "unknown" if row["bytes"] is None else format_bytes(row["bytes"])
        table.add_row(text(row["name"]), f"{row['count']:,}", size, *times, hidden)
    if len(rest := rows[most:]):
        exposed = format_seconds(rest["exposed_seconds"].sum())
        table.add_row(f"({len(rest)} more)", f"{rest['count'].sum():,}", "", exposed)
    return table


def _account(summary: Summary, everything: bool) -> Table:
    """If not all ranks fit, those with the most compute and the least."""
    ns = summary.account_by_rank()
    if left_out := 0 if everything else max(len(ns) - ROWS, 0):
        ns = ns.sort_values("compute_ns", ascending=False, kind="stable")
        ns = pd.concat([ns[: ROWS // 2], ns[-(ROWS // 2) :]]).sort_index()
    table = _table("Time", *map(class_name, CLASSES))
    for rank, row in ns.iterrows():
        table.add_row(f"rank {rank}", *(format_seconds(value * 1e-9) for value in row))
    if left_out:
        table.add_row(f"({left_out} more)")
    return table


def _functions(functions: pd.DataFrame) -> Table:
    table = _table("Compute by function, over all ranks and threads", "share", "samples")
    for row in functions.itertuples():
        table.add_row(text(row.function), f"{row.share:.1%}", f"{row.samples:,}")
    return table


def _file_calls(calls: pd.DataFrame) -> Table:
    table = _table("MPI-IO by function, summed over ranks", "calls", "time")
    for row in calls.sort_values("seconds", ascending=False).itertuples():
        table.add_row(text(row.function), f"{row.count:,}", format_seconds(row.seconds))
    return table


def tables(summary: Summary, key: str, everything: bool) -> Iterator[Table]:
    rows = summary.breakdowns[key]
    yield _breakdown(rows, key, len(rows) if everything else ROWS)
    if key == "rank":
        yield _account(summary, everything)
    if key == "function" and (is_file := summary.calls["function"].str.startswith("MPI_File_")).any():
        yield _file_calls(summary.calls[is_file])
    if key == "function" and len(summary.functions):
        yield _functions(summary.functions[: None if everything else ROWS])
