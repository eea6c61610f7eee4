"""Turns other profilers' files into a Trace. docs/import.md says what is taken from each."""

from collections.abc import Sequence
from pathlib import Path

from overlaptrace.errors import TraceError
from overlaptrace.read.imported import save
from overlaptrace.read.importers import nsight, pytorch
from overlaptrace.read.importers.assemble import Profile, assemble
from overlaptrace.record import folder as trace_folder
from overlaptrace.trace import Trace

__all__ = ["import_into", "read_profiles"]


def _read(path: Path) -> list[Profile]:
    if not path.is_file():
        what = "is not a file; name the profiler's files" if path.exists() else "does not exist"
        raise TraceError(f"{path} {what}")
    with path.open("rb") as file:
        head = file.read(4096)
    if head.startswith(nsight.MAGIC):
        return nsight.read(path)
    if head.startswith(pytorch.GZIP_MAGIC) or pytorch.looks_like_json(head):
        return pytorch.read(path)
    if path.suffix in (".nsys-rep", ".qdrep"):
        raise TraceError(
            f"{path} is in Nsight Systems' own format; import what `nsys export --type sqlite` makes of it"
        )
    what = "is neither PyTorch profiler JSON nor an Nsight Systems SQLite export" if head else "is empty"
    raise TraceError(f"{path} {what}; `overlaptrace import --help` says what can be imported")


def read_profiles(paths: Sequence[Path]) -> Trace:
    """One Trace from the files of one run."""
    return assemble([profile for path in paths for profile in _read(path)])


def import_into(folder: Path, paths: Sequence[Path], force: bool = False) -> Trace:
    """Writes a folder that `overlaptrace.load` opens. A trace in it stays until the files are read."""
    older = trace_folder.displaced(folder, force)
    trace = read_profiles(paths)
    target = folder / trace_folder.IMPORTED
    try:
        folder.mkdir(parents=True, exist_ok=True)
        save(trace, target)
    except OSError as error:
        raise TraceError(f"cannot write to {folder}: {error.strerror}; choose another with -o") from error
    trace_folder.remove([path for path in older if path != target])
    return trace
