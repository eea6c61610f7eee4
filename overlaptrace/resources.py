"""Where the files that ship beside the Python code are."""

from pathlib import Path

import overlaptrace
from overlaptrace.errors import OverlaptraceError


def _installed(relative: str) -> Path:
    # An editable install spreads the package over the checkout and site-packages.
    for root in overlaptrace.__path__:
        if (candidate := Path(root, relative)).exists():
            return candidate
    raise OverlaptraceError(f"this install of overlaptrace lacks {relative}; install it again")


def _data_folder(name: str) -> Path:
    checkout = Path(__file__).parent.parent
    if (checkout / "interpose").is_dir() and (checkout / name).is_dir():
        return checkout / name
    return _installed(name)


def recorder_library() -> Path:
    return _installed("lib/liboverlaptrace.so")


def loops_library() -> Path:
    return _installed("lib/liboverlaptrace-loops.so")


def samples_folder() -> Path:
    return _data_folder("samples")


def viewers_folder() -> Path:
    return _data_folder("viewers")
