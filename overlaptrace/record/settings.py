"""What to record, and the environment that tells the recorder so (see interpose/core/settings.h)."""

import contextlib
import importlib.util
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from overlaptrace.errors import LaunchError
from overlaptrace.record import gpus
from overlaptrace.resources import recorder_library

WATCH_MODES = ("read", "mark", "off")
SAMPLING_MODES = ("auto", "on", "off")
DEFAULT_MAX_BYTES = 2**30
SMALLEST_MAX_BYTES = 16 << 10
SHORTEST_WATCH_INTERVAL_SECONDS = 10e-6


@dataclass(frozen=True)
class Settings:
    watch: str = "read"
    watch_every_seconds: float | None = None
    calibrate: bool = False
    python_stacks: bool = False
    max_bytes: int = DEFAULT_MAX_BYTES
    sampling: str = "auto"
    experiment: bool = False

    def __post_init__(self) -> None:
        if self.max_bytes < SMALLEST_MAX_BYTES:
            raise LaunchError(f"--max-size must be at least {SMALLEST_MAX_BYTES >> 10}KiB")
        if self.watch_every_seconds is not None:
            if self.watch == "off":
                raise LaunchError("--watch-every needs --watch read or mark")
            if self.watch_every_seconds < SHORTEST_WATCH_INTERVAL_SECONDS * 0.999:
                raise LaunchError("--watch-every must be at least 10us")


def _without_colon(folder: Path) -> Path:
    """Search paths have no way to quote one, so a link in the user's cache stands in for the folder."""
    if ":" not in str(folder):
        return folder
    import hashlib  # it loads OpenSSL, which every rank would wait for

    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "overlaptrace").absolute()
    link = cache / hashlib.sha256(bytes(folder)).hexdigest()[:16]
    with contextlib.suppress(OSError):  # another rank may have been first
        cache.mkdir(parents=True, exist_ok=True)
        link.symlink_to(folder)
    if ":" in str(link) or not os.path.isdir(link):
        raise LaunchError(
            f"LD_PRELOAD cannot hold the colon in {folder}, and a link in {cache} cannot stand in for it; "
            "set XDG_CACHE_HOME to a folder that every host can read"
        )
    return link


def _prepend(entry: Path, current: str | None) -> str:
    return f"{entry}:{current}" if current else str(entry)


def _preload(base: Mapping[str, str], library: Path) -> dict[str, str]:
    """The recorder comes first, so that it passes each call on to any other preloaded tool."""
    entries, more = base.get("LD_PRELOAD", "").replace(" ", ":").split(":"), {}
    entry = str(library)
    if " " in entry:  # LD_PRELOAD splits at spaces, and LD_LIBRARY_PATH does not
        entry, more = library.name, {"LD_LIBRARY_PATH": _prepend(library.parent, base.get("LD_LIBRARY_PATH"))}
    others = [other for other in entries if other and Path(other).name != library.name]
    # A sanitizer's runtime refuses to start unless it is the first library.
    runtimes = [
        other for other in others if Path(other).name.startswith(("libasan", "libtsan", "libclang_rt."))
    ]
    return {"LD_PRELOAD": ":".join([*runtimes, entry, *(o for o in others if o not in runtimes)]), **more}


def variables(
    settings: Settings, folder: Path, run: int, base: Mapping[str, str] = os.environ
) -> dict[str, str]:
    """What each rank needs in its environment, on top of `base`."""
    library = _without_colon(recorder_library().parent) / recorder_library().name
    values = {
        **_preload(base, library),
        **gpus.variables(base, library),
        "OVERLAPTRACE_DIR": str(folder.absolute()),
        "OVERLAPTRACE_RUN": f"{run:016x}",
        "OVERLAPTRACE_WATCH": settings.watch,
        "OVERLAPTRACE_WATCH_EVERY_NS": str(round((settings.watch_every_seconds or 0) * 1e9)),
        "OVERLAPTRACE_SAMPLING": settings.sampling,
        "OVERLAPTRACE_MAX_BYTES": str(min(settings.max_bytes, 2**62)),
        "OVERLAPTRACE_CALIBRATE": str(int(settings.calibrate)),
        "OVERLAPTRACE_EXPERIMENT": str(int(settings.experiment)),
    }
    if "OVERLAPTRACE_PLAIN_WRITES" in base:
        values["OVERLAPTRACE_PLAIN_WRITES"] = base["OVERLAPTRACE_PLAIN_WRITES"]
    if settings.python_stacks:
        values["PYTHONPATH"] = _prepend(
            _without_colon(Path(__file__).with_name("startup")), base.get("PYTHONPATH")
        )
        if (pyinstrument := importlib.util.find_spec("pyinstrument")) and pyinstrument.origin:
            values["OVERLAPTRACE_PYINSTRUMENT"] = str(Path(pyinstrument.origin).parents[1])
    return values
