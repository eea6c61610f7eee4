"""The trace folder: what its files are called, and keeping launches from mixing in it."""

import contextlib
import re
from pathlib import Path

from overlaptrace.errors import LaunchError

SYMBOLS = "symbols.json"
TIMELINE = "timeline.html"
# rank3.RUN.PROCESS.t0.otr, stacks.RUN.HOST.PID.json and the empty launch.RUN
_OF_A_LAUNCH = re.compile(r"(?:rank\d+|stacks|launch)\.([0-9a-f]{16})(?:\..*)?")


def rank_files(folder: Path) -> list[Path]:
    # macOS leaves ._NAME beside each file that it copies.
    return sorted(path for path in folder.glob("*.otr") if not path.name.startswith(".") and path.is_file())


def stacks_name(run: int, host: str, pid: int) -> str:
    return f"stacks.{run:016x}.{host.replace('/', '_')}.{pid}.json"


def was_run_into(folder: Path) -> bool:
    return any(folder.glob("launch.*"))


def _is_from_another_launch(path: Path, run: int, rank: int | None) -> bool:
    if not (found := _OF_A_LAUNCH.fullmatch(path.name)):
        return path.suffix == ".otr"
    # Not every launcher tells its launches apart, but no launch has two of a rank.
    return int(found[1], 16) != run or (rank is not None and path.name.startswith(f"rank{rank}."))


def prepare(folder: Path, run: int, force: bool, rank: int | None = None) -> None:
    """Makes the folder ready for this launch. Each rank may call this at the same time, with its `rank`.

    A folder that cannot be written is no error here: the recorder says so, and the job goes on.
    """
    if folder.exists() and not folder.is_dir():
        raise LaunchError(f"{folder} is a file; -o takes a folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        older = [path for path in folder.iterdir() if _is_from_another_launch(path, run, rank)]
    except OSError:
        return
    had_trace = any(path.suffix == ".otr" for path in older)
    if had_trace and not force:
        raise LaunchError(
            f"{folder} already holds a trace; choose another folder with -o, or replace it with --force"
        )
    for path in older + [folder / SYMBOLS, folder / TIMELINE] * had_trace:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            if path.suffix == ".otr":
                raise LaunchError(f"cannot replace the trace in {folder}: {error.strerror}") from error
    with contextlib.suppress(OSError):
        (folder / f"launch.{run:016x}").touch()
