"""The trace folder: what its files are called, and keeping launches from mixing in it."""

import os
import re
from collections import defaultdict
from pathlib import Path

from overlaptrace.errors import LaunchError
from overlaptrace.outputs import OwnFile, write_bytes

SYMBOLS = OwnFile("symbols.json", rb'^\{\s*"version": \d+,\s*"frames": \{')
TIMELINE = OwnFile("timeline.html", b"<title>overlaptrace</title>")
SELECTION_TIMELINE = OwnFile("timeline-selection.html", TIMELINE.mark)
IMPORTED = "imported.npz"
# docs/format.md lists them.
_OF_A_LAUNCH = re.compile(
    r"(?:rank\d+|threads|gpu|summary|\.latest|stacks|launch|replaces)\.([0-9a-f]{16})(?:\..*)?"
)


def rank_files(folder: Path) -> list[Path]:
    # The listing itself tells files from folders, which spares a shared file system a request for each.
    try:
        with os.scandir(folder) as entries:
            names = [entry.name for entry in entries if entry.name.endswith(".otr") and entry.is_file()]
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []
    # macOS leaves ._NAME beside each file that it copies.
    return [folder / name for name in sorted(names) if not name.startswith(".")]


def stacks_name(run: int, host: str, pid: int) -> str:
    return f"stacks.{run:016x}.{host.replace('/', '_')}.{pid}.json"


def threads_name(run: int, process: int) -> str:
    return f"threads.{run:016x}.{process:016x}.ots"


def summary_name(run: int, process: int) -> str:
    return f"summary.{run:016x}.{process:016x}.otl"


def window_name(run: int, process: int, thread: int) -> str:
    return f".latest.{run:016x}.{process:016x}.t{thread}"


def gpu_name(run: int, clock_domain: int, pid: int) -> str:
    return f"gpu.{run:016x}.{clock_domain:016x}.{pid}.otg"


def was_run_into(folder: Path) -> bool:
    return any(folder.glob("launch.*"))


def _is_a_trace(path: Path) -> bool:
    return path.suffix == ".otr" or path.name == IMPORTED


def _is_from_another_launch(path: Path, run: int | None, rank: int | None) -> bool:
    if not (found := _OF_A_LAUNCH.fullmatch(path.name)):
        return _is_a_trace(path)
    # Not every launcher tells its launches apart, but no launch has two of a rank.
    return int(found[1], 16) != run or (rank is not None and path.name.startswith(f"rank{rank}."))


def displaced(folder: Path, force: bool, run: int | None = None, rank: int | None = None) -> list[Path]:
    """The files that a new trace in this folder replaces. Without `force`, a trace among them is an error."""
    if folder.exists() and not folder.is_dir():
        raise LaunchError(f"{folder} is a file; -o takes a folder")
    try:
        older = [path for path in folder.iterdir() if _is_from_another_launch(path, run, rank)]
    except OSError:
        return []
    had_trace = any(map(_is_a_trace, older))
    if had_trace and not force:
        raise LaunchError(
            f"{folder} already holds a trace; choose another folder with -o, or replace it with --force"
        )
    derived = {kind.path_in(folder) for kind in (SYMBOLS, TIMELINE, SELECTION_TIMELINE) if had_trace}
    return older + sorted(filter(os.path.lexists, derived))


def remove(paths: list[Path]) -> None:
    for path in paths:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            if _is_a_trace(path):
                raise LaunchError(f"cannot replace the trace in {path.parent}: {error.strerror}") from error


def _list_name(run: int, rank: int | None = None) -> str:
    return f"replaces.{run:016x}" + ("" if rank is None else f".{rank}")


def prepare(folder: Path, run: int, force: bool, rank: int | None = None) -> dict[str, str]:
    """Makes the folder ready for this launch, and returns the variables that tell the recorder so.

    An older trace is only listed; interpose/trace/replace.c removes it when MPI starts. Each rank may call
    this at the same time, with its `rank`. A folder that cannot be written is otherwise no error here: the
    recorder says so, and the job goes on.
    """
    older, lists = displaced(folder, force, run, rank), defaultdict[str, bytearray](bytearray)
    if not any(map(_is_a_trace, older)):
        remove(older)
        older = []
    for path in older:
        # What all ranks would list goes into one file, which each writes anew.
        is_of_this_rank = path.name.startswith(f"rank{rank}.{run:016x}.")
        lists[_list_name(run, rank if is_of_this_rank else None)] += os.fsencode(path.name) + b"\0"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in lists.items():
            write_bytes(folder / name, bytes(content))
        (folder / f"launch.{run:016x}").touch()
    except OSError as error:
        if older:
            raise LaunchError(f"cannot replace the trace in {folder}: {error.strerror}") from error
    return {"OVERLAPTRACE_REPLACES": "/".join(lists)} if lists else {}


def conclude(folder: Path, run: int) -> bool:
    """After a job that was run around its launcher. False if it left an older trace as it was."""
    if not os.path.exists(listed := folder / _list_name(run)):
        return True
    if any(f".{run:016x}." in path.name for path in rank_files(folder)):
        remove([*displaced(folder, True, run), listed])
        return True
    remove([listed, folder / f"launch.{run:016x}"])
    return False
