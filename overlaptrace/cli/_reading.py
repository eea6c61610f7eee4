"""How every command that reads a trace does so: on this machine's cores, with a bar for long work."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from overlaptrace.cli._signals import exiting_on_signals
from overlaptrace.workers import Workers
from overlaptrace.workers.machine import prepare_process


@contextmanager
def working(processes: int | None = None, bar: bool | None = None) -> Iterator[Workers]:
    """Enter it before importing the analysis, and leave it before printing."""
    prepare_process()
    from overlaptrace.render.progress_bar import progress_bar
    from overlaptrace.workers.pools import local_workers

    with (
        exiting_on_signals(),
        progress_bar(sys.stderr.isatty() if bar is None else bar) as advance,
        local_workers(processes, advance) as workers,
    ):
        yield workers
