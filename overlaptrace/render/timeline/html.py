"""Folds the timeline's files in viewers/ and its data into one HTML document."""

import json
import math
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from plotly.graph_objects import Figure

from overlaptrace.render.page import blob, document, figure_blobs, source
from overlaptrace.resources import viewers_folder


def assemble(
    description: dict[str, Any],
    views: dict[str, Any],
    events: bytes,
    summary: bytes,
    figures: Sequence[Figure],
) -> str:
    """`events` and `summary` are zlib streams."""
    body = [
        source("timeline.html"),
        f'<script type="application/json" id="data-outline">{_script_json(description)}</script>',
        blob("events", events),
        blob("summary", summary),
        blob("views", zlib.compress(_script_json(views).encode())),
        *figure_blobs([_themed(figure) for figure in figures]),
    ]
    styles = sorted(f"styles/{sheet.name}" for sheet in viewers_folder().glob("styles/*.css"))
    return document("overlaptrace", body, styles=styles, script="main.js")


def _themed(figure: Figure) -> Figure:
    """A series names its colour in `meta`, so that it follows the page's theme as the lanes do."""
    return figure.for_each_trace(lambda own: own.meta and own.update(marker_color=f"var(--{own.meta})"))


def _script_json(value: Any) -> str:
    """With no "<" in it, text from a traced program cannot end the element or open a comment."""
    return json.dumps(_plain(value), separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def _plain(value: Any) -> Any:
    if isinstance(value, int | str):
        return value
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value
