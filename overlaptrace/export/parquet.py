"""A folder of Parquet files, one for each table of a trace and of its analysis."""

import contextlib
import dataclasses
import itertools
import json
from pathlib import Path

import pandas as pd

from overlaptrace.analysis.in_full import Analysis
from overlaptrace.analysis.results import Finding
from overlaptrace.errors import OverlaptraceError
from overlaptrace.export.cut import Cut
from overlaptrace.outputs import OwnFile, whole_file
from overlaptrace.trace import SCHEMA

_ABOUT = OwnFile("trace.json", rb'^\{\n  "command": ')
_ANALYSIS_TABLES = (
    *("account", "compute", "exposed", "aside", "functions"),
    *("progress", "causes", "root_causes", "steps", "devices"),
)


def _with_plain_stacks(table: pd.DataFrame) -> pd.DataFrame:
    """Parquet keeps a stack as a list of structs."""
    stacks = [[frame._asdict() for frame in stack] for stack in table["stack"]]
    return table.assign(stack=pd.Series(stacks, table.index, object))


def write_parquet(analysis: Analysis, folder: str | Path) -> None:
    """TABLE.parquet for the trace's tables, analysis/TABLE.parquet, and trace.json for the rest."""
    cut = Cut(analysis.trace)
    folder, trace = Path(folder), cut.trace
    if folder.exists() and not folder.is_dir():
        raise OverlaptraceError(f"{folder} is a file, and a Parquet export is a folder; choose another name")
    internal = ("hits", "costs_ns", "call_costs_ns", "kernel_costs_ns", "fix")
    fields = [field.name for field in dataclasses.fields(Finding) if field.name not in internal]
    kept = [*map(cut.finding, analysis.findings)]
    findings = pd.DataFrame({name: [getattr(f, name) for f in kept] for name in fields})
    tables = {
        **{name: getattr(trace, name) for name in (*SCHEMA, "messages")},
        "sites": _with_plain_stacks(trace.sites),
        **{f"analysis/{name}": cut.table(getattr(analysis, name)) for name in _ANALYSIS_TABLES},
        "analysis/costs": analysis.costs.iloc[cut.kept_operations(analysis.costs.index.to_series())],
        **{f"analysis/by_{name}": table for name, table in analysis.breakdowns.items()},
        "analysis/findings": _with_plain_stacks(findings),
    }
    about = {
        "command": trace.command,
        "hosts": trace.hosts,
        "watch": trace.watch,
        "settings": dict(trace.settings),
        "gaps": trace.gaps,
        "imported_from": trace.imported_from,
        "selection": trace.selection,
    }
    names = [_ABOUT.name, *(f"{name}.parquet" for name in tables)]
    taken = [folder / name for name in names if (folder / name).exists()]
    if taken and not _ABOUT.is_own(folder / _ABOUT.name):
        raise OverlaptraceError(f"{taken[0]} exists and is not from an earlier export; choose another folder")
    (folder / "analysis").mkdir(parents=True, exist_ok=True)
    # No file takes its name until all are written. Arrow itself opens only paths that are UTF-8.
    contents = itertools.chain(
        [json.dumps(about, indent=2).encode() + b"\n"],
        (table.to_parquet(index=False, compression="zstd") for table in tables.values()),
    )
    with contextlib.ExitStack() as drafts:
        for name, content in zip(names, contents, strict=True):
            file = drafts.enter_context(whole_file(folder / name))
            file.write(content)
            file.flush()
