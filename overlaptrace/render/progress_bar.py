"""A bar on standard error, which appears only once the work has proved long, and leaves nothing behind."""

import contextlib
import time
from collections.abc import Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from overlaptrace.workers import OnProgress

QUIET_SECONDS = 1.0


@contextlib.contextmanager
def progress_bar(shown: bool) -> Iterator[OnProgress]:
    """Yields a function that takes the name of the phase and the share of it that is done."""
    columns = (BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}"))
    console = Console(stderr=True, force_terminal=True)
    # With no thread to refresh it, since workers may be forked while it shows.
    bar = Progress(*columns, console=console, transient=True, auto_refresh=False, redirect_stdout=False)
    task, began = bar.add_task("", total=1), time.monotonic()

    def advance(phase: str, share: float) -> None:
        if shown and time.monotonic() - began >= QUIET_SECONDS:
            bar.update(task, completed=share, description=phase)
            bar.start()
            bar.refresh()

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()
