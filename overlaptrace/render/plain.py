"""Short results for a terminal, in columns. All text goes out as text."""

import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence

from overlaptrace.units import printable

WIDEST_COLUMNS, NARROWEST_TEXT = 110, 40


def labelled(blocks: Iterable[Iterable[tuple[str, str]]]) -> str:
    """Rows of a heading and a text, with an empty line between blocks."""
    filled = [rows for rows in map(list, blocks) if rows]
    indent = max(len(heading) for rows in filled for heading, _ in rows) + 2
    width = min(shutil.get_terminal_size().columns, WIDEST_COLUMNS) if sys.stdout.isatty() else WIDEST_COLUMNS

    def row(heading: str, text: str) -> str:
        lines = textwrap.wrap(
            printable(text), max(width - indent - 2, NARROWEST_TEXT), break_on_hyphens=False
        )
        return heading.ljust(indent) + f"\n{' ' * (indent + 2)}".join(lines)

    return "\n\n".join("\n".join(row(*cells) for cells in rows) for rows in filled)


def aligned(rows: Sequence[Sequence[str]]) -> str:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)) for row in cells
    )


def show(*paragraphs: str) -> None:
    """A character that the terminal lacks, such as µ, does not stop the output."""
    encoding = sys.stdout.encoding or "utf-8"
    print("\n\n".join(paragraphs).encode(encoding, "replace").decode(encoding), flush=True)
