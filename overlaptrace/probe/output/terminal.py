"""The probe in a terminal: a progress bar while it runs, then its tables."""

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table as RichTable
from rich.text import Text

from overlaptrace.probe.job import Cell
from overlaptrace.probe.output.tables import Table, tables
from overlaptrace.probe.results import FAILURES, Probe
from overlaptrace.probe.survey import Watcher
from overlaptrace.units import printable

_STYLES = {"ok": "green", "faster": "green", "unavailable": "dim", "slower": "yellow"}
_STYLES |= dict.fromkeys((*FAILURES, "failed"), "bold red")
# A log file has no width of its own, and 80 columns would fold the names of settings.
_WIDTH_OF_A_FILE = 120


class ProgressBar(Watcher):
    """A context manager. It draws on standard error, and only if that is a terminal."""

    def __init__(self) -> None:
        console = Console(stderr=True)
        columns = (TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
        # Redrawing takes a core from the ranks, so it is rare.
        self._bar = Progress(
            *columns, console=console, transient=True, disable=not console.is_terminal, refresh_per_second=1
        )
        self._task = self._bar.add_task("")
        self._survey = ""

    def __enter__(self) -> "ProgressBar":
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def begin_survey(self, number: int, total: int) -> None:
        self._survey = f"run {number} of {total}: " if total > 1 else ""

    def begin(self, stage: str, cells: int) -> None:
        self._bar.update(self._task, description=self._survey + stage, total=cells, completed=0, refresh=True)

    def advance(self, cell: Cell) -> None:
        self._bar.advance(self._task)


def print_probe(probe: Probe) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = _WIDTH_OF_A_FILE
    for table in tables(probe):
        console.print(Text(printable(table.title), "bold"))
        console.print(_drawn(table))
        if table.caption:
            console.print(Text(printable(table.caption), "dim"))
        console.print()
    for note in probe.notes:
        console.print(Text(f"Note: {printable(note)}", "yellow"))


def _drawn(table: Table) -> RichTable:
    drawn = RichTable(box=box.SIMPLE_HEAD, show_header=any(table.header), show_edge=False, pad_edge=False)
    for name in table.header:
        drawn.add_column(Text(printable(name)), overflow="fold")
    for row in table.rows:
        drawn.add_row(*(Text(printable(cell), _STYLES.get(cell, "")) for cell in row))
    return drawn
