"""Folds the files in viewers/, plotly.js and the data into one HTML document."""

import base64
import json
import math
import posixpath
import re
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from plotly.graph_objects import Figure
from plotly.offline import get_plotlyjs

from overlaptrace.resources import viewers_folder

_SLOT = re.compile(r"<!-- slot: (\w+) -->")
_RELATIVE_IMPORT = re.compile(r'(?<=from ")\.\.?/[^"]+(?=")')


def assemble(description: dict[str, Any], events: bytes, summary: bytes, figures: Sequence[Figure]) -> str:
    """`events` and `summary` are zlib streams."""
    folder = viewers_folder()
    blobs = {"events": events, "summary": summary}
    if figures:
        blobs["figures"] = zlib.compress(f"[{','.join(figure.to_json() for figure in figures)}]".encode())
        blobs["plotly"] = zlib.compress(get_plotlyjs().encode())
    styles = "\n".join(sheet.read_text("utf-8") for sheet in sorted(folder.glob("styles/*.css")))
    data = [f'<script type="application/json" id="data-outline">{_script_json(description)}</script>']
    # Browsers parse plain text faster than the inside of a script element.
    data += [f'<div hidden id="data-{name}">{_base64(blob)}</div>' for name, blob in blobs.items()]
    slots = {
        "styles": f"<style>\n{styles}</style>",
        "modules": f'<script type="importmap">{json.dumps({"imports": _modules()})}</script>',
        "data": "\n".join(data),
    }
    return _SLOT.sub(lambda slot: slots[slot[1]], (folder / "timeline.html").read_text("utf-8"))


def _modules() -> dict[str, str]:
    """Each module as a data URL. Those have no folder, so relative imports become names in the map."""
    folder, modules = viewers_folder(), {}
    for file in sorted(folder.rglob("*.js")):
        name = f"viewers/{file.relative_to(folder).as_posix()}"
        source = f"{_with_mapped_imports(file.read_text('utf-8'), name)}//# sourceURL={name}\n"
        modules[name] = f"data:text/javascript;base64,{_base64(source.encode())}"
    return modules


def _with_mapped_imports(source: str, name: str) -> str:
    folder = posixpath.dirname(name)
    return _RELATIVE_IMPORT.sub(lambda path: posixpath.normpath(f"{folder}/{path[0]}"), source)


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _script_json(value: Any) -> str:
    """With no "<" in it, text from a traced program cannot end the element or open a comment."""
    return json.dumps(_plain(value), separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value
