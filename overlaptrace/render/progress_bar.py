"""A bar on standard error, which appears only once the work has proved long, and leaves nothing behind."""

import contextlib
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

QUIET_SECONDS = 1.0


@contextlib.contextmanager
def progress_bar(shown: bool) -> Iterator[Callable[[float, str], None]]:
    """Yields a function that takes the share done and the name of the stage."""
    columns = (BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}"))
    console = Console(stderr=True, force_terminal=True)
    bar = Progress(*columns, console=console, transient=True, refresh_per_second=4, redirect_stdout=False)
    task, began = bar.add_task("", total=1), time.monotonic()

    def advance(share: float, stage: str) -> None:
        if shown and time.monotonic() - began >= QUIET_SECONDS:
            bar.update(task, completed=share, description=stage)
            bar.start()

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()
