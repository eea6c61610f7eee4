"""Turns other profilers' files into a Trace. docs/import.md says what is taken from each.

Each format is a module or folder with PROFILER, `recognises` and `read`. It gives each process's events
(profile.py), and stops. assemble.py does the rest for all of them.
"""

import contextlib
import gzip
import os
import zlib
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from overlaptrace.errors import TraceError
from overlaptrace.read.imported import save
from overlaptrace.read.importers import nsight, otf2, pytorch, rocprof
from overlaptrace.read.importers.assemble import assemble
from overlaptrace.read.importers.json_stream import GZIP_MAGIC
from overlaptrace.read.importers.profile import Reading
from overlaptrace.record import folder as trace_folder
from overlaptrace.trace import Trace
from overlaptrace.workers import OnProgress

__all__ = ["import_into", "read_profiles"]

# PyTorch's takes any JSON, so it comes last.
_FORMATS = (nsight, otf2, rocprof, pytorch)
_HEAD_BYTES = 4096


def _format_of(path: Path) -> ModuleType:
    if not path.is_file():
        what = "is not a file; name the profiler's files" if path.exists() else "does not exist"
        raise TraceError(f"{path} {what}")
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if is_compressed := head.startswith(GZIP_MAGIC):
        try:
            with gzip.open(path) as unpacked:
                head = unpacked.read1(_HEAD_BYTES)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise TraceError(f"{path} is damaged or cut off ({error}); copy or export it again") from error
    if not head.strip():
        raise TraceError(f"{path} is empty")
    if is_compressed and not pytorch.recognises(path, head):
        raise TraceError(f"{path} is compressed, and not JSON; decompress it first")
    if found := next((own for own in _FORMATS if own.recognises(path, head)), None):
        return found
    raise TraceError(
        f"{path} is in none of the formats of {', '.join(own.PROFILER for own in _FORMATS)}; "
        "`overlaptrace import --help` says what can be imported"
    )


def read_profiles(paths: Sequence[Path], on_progress: OnProgress | None = None) -> Trace:
    """One Trace from the files of one run."""
    try:
        paths = list({os.path.realpath(path): path for path in map(otf2.anchor_of, paths)}.values())
        formats = {_format_of(path): path for path in paths}
        if len(formats) > 1:
            one, other, *_ = formats.values()
            raise TraceError(f"{one} and {other} are from different profilers; import one")
        run = next(iter(formats)).read(paths, Reading(paths, on_progress))
    except OSError as error:
        raise TraceError(f"cannot read {error.filename or paths[0]}: {error.strerror}") from error
    if on_progress:
        on_progress("Matching", 1)
    return assemble(run)


def import_into(
    folder: Path, paths: Sequence[Path], force: bool = False, on_progress: OnProgress | None = None
) -> Trace:
    """Writes a folder that `overlaptrace.load` opens. If that fails, all is as it was."""
    older = trace_folder.displaced(folder, force)
    trace = read_profiles(paths, on_progress)
    target = folder / trace_folder.IMPORTED
    made = [own for own in (folder, *folder.parents) if not own.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        save(trace, target)
    except OSError as error:
        raise TraceError(f"cannot write to {folder}: {error.strerror}; choose another with -o") from error
    finally:
        for own in made:
            with contextlib.suppress(OSError):  # it holds the trace
                own.rmdir()
    trace_folder.remove([path for path in older if path != target])
    return trace
