"""The probe as Markdown, ready to paste into a bug report."""

import re

from overlaptrace.probe.output.tables import Table, tables
from overlaptrace.probe.results import Probe
from overlaptrace.render.markdown import escaped
from overlaptrace.render.markdown import table as as_markdown
from overlaptrace.units import printable


def markdown(probe: Probe) -> str:
    parts = [f"## MPI probe: {escaped(probe.system.mpi)}"]
    for table in tables(probe):
        parts += [f"### {escaped(table.title)}", _table(table), escaped(table.caption)]
    if probe.notes:
        parts += ["### Notes", "\n".join(f"- {escaped(note)}" for note in probe.notes)]
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", probe.command))])
    parts += ["### To reproduce", f"{fence}sh\n{printable(probe.command)}\n{fence}"]
    return "\n\n".join(filter(None, parts)) + "\n"


def _table(table: Table) -> str:
    if not any(table.header):
        return "\n".join(f"- {escaped(name)}: {escaped(value)}" for name, value in table.rows)
    return as_markdown([list(map(escaped, row)) for row in (table.header, *table.rows)])
