"""One rank's life: prepare the process, start MPI, then run the plan's cells in order."""

from __future__ import annotations

import contextlib
import os
import platform
import re
import resource
import signal
import socket
from collections.abc import Callable
from typing import Any

from .channel import Channel, Unavailable, WrongData, decode_plan, end_self_after

Cell = dict[str, Any]
DETAIL_CHARACTERS = 300


def main(plan_text: str) -> None:
    plan = decode_plan(plan_text)
    # Not every launcher passes the environment on to other hosts.
    os.environ.update(plan["environment"])
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Crashes are expected here, and each would leave a core file.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    end_self_after(plan["start_timeout"])

    import mpi4py

    from . import memory

    if any(cell.get("memory", "host") != "host" for cell in plan["cells"]):
        # Some MPIs look for a GPU context only in MPI_Init. The cells report a failure here.
        with contextlib.suppress(Unavailable):
            memory.gpu()
    # mpi4py asks for MPI_THREAD_MULTIPLE, which takes other paths than most C and Fortran programs do.
    mpi4py.rc.thread_level = "funneled"
    from mpi4py import MPI

    channel = Channel(MPI.COMM_WORLD.rank, plan["timeout"])
    channel.send("started", size=MPI.COMM_WORLD.size)
    for number, cell in enumerate(plan["cells"]):
        outcome = _attempt(_handler(cell["kind"]), cell, channel)
        channel.send("outcome", cell=number, **outcome)
        if outcome["result"] == "error":
            # The peers may be stuck inside the call that failed here. The driver ends the job.
            signal.pause()


def _handler(kind: str) -> Callable[[Cell, Channel], Any]:
    from . import memory, support, timing

    handlers: dict[str, Callable[[Cell, Channel], Any]] = {
        "describe": lambda cell, channel: _describe(),
        "folder": lambda cell, channel: _require_folder(cell["path"]),
        "allocate": lambda cell, channel: memory.describe(cell["memory"]),
        "support": lambda cell, channel: support.check(cell["operation"], cell["memory"]),
    }
    return handlers.get(kind, timing.measure)


def _attempt(handler: Callable[[Cell, Channel], Any], cell: Cell, channel: Channel) -> dict[str, Any]:
    try:
        return {"result": "ok", "data": handler(cell, channel)}
    except NotImplementedError:
        result, detail = "unavailable", "this MPI lacks the function"
    except Unavailable as reason:
        result, detail = "unavailable", str(reason)
    except WrongData as reason:
        result, detail = "wrong", str(reason)
    except Exception as error:
        result, detail = "error", f"{type(error).__name__}: {error}"
    return {"result": result, "detail": " ".join(detail.split())[:DETAIL_CHARACTERS]}


def _require_folder(path: str) -> None:
    if not os.access(path, os.W_OK):
        raise Unavailable(f"{socket.gethostname()} cannot write to {path}")


def _describe() -> dict[str, Any]:
    import mpi4py
    import numpy
    from mpi4py import MPI

    version = MPI.Get_library_version().strip("\0 \n").splitlines()[0]
    with open("/proc/self/maps") as maps:
        libraries = re.findall(r"/.*/libmpi(?:ch|_abi|_cray|_gnu\w*)?\.so.*", maps.read())
    return {
        "host": socket.gethostname(),
        "cores": sorted(os.sched_getaffinity(0))[:256],
        "mpi": " ".join(version.split(", package:")[0].split())[:DETAIL_CHARACTERS],
        "standard": "{}.{}".format(*MPI.Get_version()),
        "library": libraries[0] if libraries else "",
        "python": platform.python_version(),
        "mpi4py": mpi4py.__version__,
        "numpy": numpy.__version__,
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "cpu": _cpu_name(),
    }


def _cpu_name() -> str:
    with open("/proc/cpuinfo") as info:
        found = re.search(r"^model name\s*:\s*(.+)$", info.read(), re.MULTILINE)
    return found[1] if found else platform.machine()
