"""Runs the progress cells again under the recorder, and fills in what their traces say.

These are jobs of their own, so the recorder costs the timings nothing, and a failure here loses none.
"""

import dataclasses
import os
import socket
import tempfile
from pathlib import Path

from overlaptrace import load
from overlaptrace.analysis import Analysis, analyse
from overlaptrace.errors import LaunchError, OverlaptraceError
from overlaptrace.probe import verdicts
from overlaptrace.probe.cells import name_of, run_cells
from overlaptrace.probe.job import Cell, Launch
from overlaptrace.probe.results import Probe, Progress
from overlaptrace.probe.survey import Watcher, groups
from overlaptrace.record.folder import rank_files


def add_verdicts(launch: Launch, probe: Probe, watcher: Watcher) -> None:
    """A row that cannot be traced keeps its unknowns, and a note says why."""
    for scope, members in groups(probe.system.hosts).items():
        cells = {at: _cell(row, members) for at, row in enumerate(probe.progress) if row.scope == scope}
        if not cells:
            continue
        watcher.begin(f"{scope} tracing", len(cells))
        try:
            _trace(launch, probe, scope, cells, watcher)
        except (OverlaptraceError, OSError) as error:
            probe.notes.append(f"No {scope} verdicts, because tracing failed: {' '.join(str(error).split())}")


def _cell(row: Progress, members: list[int]) -> Cell:
    return {
        "kind": "traced",
        "members": members[: row.ranks],
        **{name: getattr(row, name) for name in ("scope", "operation", "bytes", "alone_seconds")},
        **{f"{call}_site": f"{row.operation}-{row.bytes}-{call}" for call in ("start", "test")},
    }


def _trace(launch: Launch, probe: Probe, scope: str, cells: dict[int, Cell], watcher: Watcher) -> None:
    is_local = set(probe.system.hosts) == {socket.gethostname()}
    # Hosts are likelier to share the working folder than /tmp.
    parent = Path.cwd() if not is_local and os.access(".", os.W_OK) else None
    with tempfile.TemporaryDirectory("", "overlaptrace-probe-", parent, ignore_cleanup_errors=True) as folder:
        if not is_local:
            _require_shared(launch, folder, probe.notes)
        # Between hosts data waits unseen in the kernel, so the analysis needs the link's rate.
        traced = dataclasses.replace(launch, traces=Path(folder), calibrate=scope == "inter-node")
        outcomes = run_cells(traced, list(cells.values()), probe.notes, watcher.advance)
        analyses: dict[Path, Analysis] = {}
        ranks = max((cell["members"] for cell in cells.values()), key=len)
        for (at, cell), outcome in zip(cells.items(), outcomes, strict=True):
            if outcome.result != "ok" or outcome.trace is None:
                probe.notes.append(f"No verdicts for {name_of(cell)}: {outcome.result} ({outcome.detail}).")
                continue
            if outcome.trace not in analyses:
                analyses[outcome.trace] = _analyse(outcome.trace, ranks)
            analysis = analyses[outcome.trace]
            if found := verdicts.of_cell(analysis, cell):
                probe.progress[at] = dataclasses.replace(probe.progress[at], **found)
            else:
                reason = " ".join(analysis.trace.gaps[:1])
                probe.notes.append(f"No verdicts for {name_of(cell)}: the trace lacks it. {reason}".strip())


def _require_shared(launch: Launch, folder: str, notes: list[str]) -> None:
    """The recorder would make the folder anew on a host that lacks it, out of the driver's reach."""
    [outcome] = run_cells(launch, [{"kind": "folder", "path": folder}], notes, lambda cell: None)
    if outcome.result != "ok":
        raise LaunchError(f"{outcome.detail}. Run the probe from a folder that every host can write to.")


def _analyse(folder: Path, ranks: list[int]) -> Analysis:
    if not rank_files(folder):
        raise LaunchError("no rank left a trace. Have the launcher pass on LD_PRELOAD and OVERLAPTRACE_*.")
    return analyse(load(folder, ranks=ranks))
