"""How every command that reads a trace does so: on this machine's cores, with a bar for long work."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from overlaptrace.workers import Workers
from overlaptrace.workers.machine import prepare_process


@contextmanager
def _tidy_when_terminated() -> Iterator[None]:
    """A batch system's time limit sends SIGTERM, which would leave the draft of an output behind."""
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def working(processes: int | None = None, bar: bool | None = None) -> Iterator[Workers]:
    """Enter it before importing the analysis, and leave it before printing."""
    prepare_process()
    from overlaptrace.render.progress_bar import progress_bar
    from overlaptrace.workers.pools import local_workers

    with (
        _tidy_when_terminated(),
        progress_bar(sys.stderr.isatty() if bar is None else bar) as advance,
        local_workers(processes, advance) as workers,
    ):
        yield workers
