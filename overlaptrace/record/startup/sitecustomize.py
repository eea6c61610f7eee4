"""`run --python-stacks` puts this folder on PYTHONPATH, so every Python of the job imports this at start-up.

It samples the main thread with pyinstrument from the moment that mpi4py.MPI is imported, and leaves the
stacks beside the rank's trace. It imports nothing from overlaptrace, which that Python need not have.
"""

from __future__ import annotations

import atexit
import importlib.machinery
import importlib.util
import os
import sys
import time
from typing import Any

VERSION = 1
INTERVAL_SECONDS = 0.001
HERE = os.path.dirname(os.path.abspath(__file__))


def _spans(samples: list[tuple[list[str], float]], start_ns: int) -> tuple[list[str], list[list[int]]]:
    """Frame names, and [frame, depth, start, end] for each run of samples that a frame stays on the stack."""
    frames: dict[str, int] = {}
    spans: list[list[int]] = []
    stack: list[list[int]] = []
    elapsed = 0.0
    for identifiers, seconds in samples:
        begin, elapsed = start_ns + round(elapsed * 1e9), elapsed + seconds
        # The first entry names the thread. The others are function, file and line, with NULs between.
        places = [identifier.split("\x01")[0].split("\x00") for identifier in identifiers[1:]]
        names = [
            place[0] if place[1].startswith("<") else f"{place[0]} ({os.path.basename(place[1])}:{place[2]})"
            for place in places
            if len(place) > 2 and not place[1].startswith("<frozen")
        ]
        for depth, name in enumerate(names):
            frame = frames.setdefault(name, len(frames))
            if depth == len(stack) or stack[depth][0] != frame:
                stack[depth:] = [[frame, depth, begin, begin]]
                spans.append(stack[depth])
            stack[depth][3] = start_ns + round(elapsed * 1e9)
        del stack[len(names) :]
    return list(frames), spans


def _warn(text: str) -> None:
    import ctypes

    if getattr(ctypes.CDLL(None), "overlaptrace_launcher_rank", int)() <= 0:
        print(f"overlaptrace: {text}; the job goes on without Python stacks", file=sys.stderr)


def _save(profiler: Any, start_ns: int, pid: int) -> None:
    if os.getpid() != pid:  # a forked child
        return
    import json

    name = f"stacks.{os.environ['OVERLAPTRACE_RUN']}.{os.uname().nodename.replace('/', '_')}.{pid}.json"
    try:
        frames, spans = _spans(profiler.stop().frame_records, start_ns)
        with open(os.path.join(os.environ["OVERLAPTRACE_DIR"], name), "w") as file:
            json.dump({"version": VERSION, "frames": frames, "spans": spans}, file)
    except Exception as error:  # nothing here may fail the job
        _warn(f"cannot save the samples ({error})")


def _import_profiler() -> Any:
    """The program's own pyinstrument, or else the one that came with overlaptrace."""
    borrowed = os.environ.get("OVERLAPTRACE_PYINSTRUMENT", "")
    sys.path.append(borrowed)
    try:
        return importlib.import_module("pyinstrument").Profiler
    finally:
        sys.path.remove(borrowed)


def _start() -> None:
    try:
        profiler = _import_profiler()(interval=INTERVAL_SECONDS, async_mode="disabled")
        profiler.start()
    except Exception as error:
        _warn(f"{sys.executable} cannot run pyinstrument ({error}); install it there")
        return
    # Samples hold only the time since the one before, on the clock that this reads.
    atexit.register(_save, profiler, time.monotonic_ns(), os.getpid())


class _AwaitMpi:
    """A finder that finds nothing: it only notices the import."""

    started = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "mpi4py.MPI" and not self.started:
            self.started = True
            _start()


def _run_shadowed_sitecustomize() -> None:
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", [p for p in sys.path if p != HERE])
    if spec and spec.loader:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _AwaitMpi())
    _run_shadowed_sitecustomize()
