"""Text and tables as Markdown."""

import re

from overlaptrace.units import printable

# An underscore inside a word is not emphasis, and MPI's names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#@!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)")


def escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text))


def table(rows: list[list[str]]) -> str:
    """The first row is the header. Cells are Markdown already."""
    return "\n".join(f"| {' | '.join(row)} |" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]])
