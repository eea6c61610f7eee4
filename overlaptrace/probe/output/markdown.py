"""The probe as Markdown, ready to paste into a bug report."""

import re

from overlaptrace.probe.output.tables import Table, tables
from overlaptrace.probe.results import Probe
from overlaptrace.units import printable

# An underscore inside a word is not emphasis, and the names of settings are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#@!]|(?<![^\W_])_|_(?![^\W_])")


def markdown(probe: Probe) -> str:
    parts = [f"## MPI probe: {_text(probe.system.mpi)}"]
    for table in tables(probe):
        parts += [f"### {_text(table.title)}", _table(table), _text(table.caption)]
    if probe.notes:
        parts += ["### Notes", "\n".join(f"- {_text(note)}" for note in probe.notes)]
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", probe.command))])
    parts += ["### To reproduce", f"{fence}sh\n{printable(probe.command)}\n{fence}"]
    return "\n\n".join(filter(None, parts)) + "\n"


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text))


def _table(table: Table) -> str:
    if not any(table.header):
        return "\n".join(f"- {_text(name)}: {_text(value)}" for name, value in table.rows)
    lines = [" | ".join(map(_text, row)) for row in (table.header, *table.rows)]
    lines.insert(1, " | ".join("---" for _ in table.header))
    return "\n".join(f"| {line} |" for line in lines)
