"""Runs a command on a tiny trace and then on a large one, and prints the second's wall and CPU seconds.

    python timed_command.py TINY LARGE COMMAND [OPTION...]

The first pays for the imports. The second's output follows the line of seconds.
COMMAND is one of overlaptrace's, or `summary` for a report without gains and a critical path.
"""

import contextlib
import io
import sys
import time
from pathlib import Path

from overlaptrace.cli import group


def summarise(folder: Path) -> None:
    from overlaptrace.cli._reading import working

    with working(1) as workers:
        from overlaptrace.analysis import open_run

        open_run(folder, workers=workers).summarise()


def main() -> None:
    tiny, large, command, *options = sys.argv[1:]
    for folder in (tiny, large):
        wall, cpu = time.perf_counter(), time.process_time()
        with contextlib.redirect_stdout(io.StringIO()) as output:
            if command == "summary":
                summarise(Path(folder))
            else:
                group([command, folder, *options], standalone_mode=False)
    print(time.perf_counter() - wall, time.process_time() - cpu)
    print(output.getvalue())


if __name__ == "__main__":
    main()
