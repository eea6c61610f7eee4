"""Which form of the probe a file's suffix asks for."""

import os
from pathlib import Path

from overlaptrace.errors import OverlaptraceError
from overlaptrace.outputs import write_text
from overlaptrace.probe.output.exports import exports
from overlaptrace.probe.output.markdown import markdown
from overlaptrace.probe.results import Probe, to_json


def _page(probe: Probe) -> str:
    from overlaptrace.probe.output.html import page

    return page(probe)


FORMS = {".json": to_json, ".html": _page, ".md": markdown, ".sh": exports}


def check_writable(path: Path) -> None:
    """Called before the probe, which can take minutes."""
    if path.suffix not in FORMS:
        raise OverlaptraceError(f"cannot tell what to write to {path}; end its name with {', '.join(FORMS)}")
    if not path.parent.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise OverlaptraceError(f"cannot write {path}; choose a folder that exists and is writable")


def write(probe: Probe, path: Path) -> None:
    write_text(path, FORMS[path.suffix](probe))
