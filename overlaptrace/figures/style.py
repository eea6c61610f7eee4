"""What all charts share: their frame, colours, labels and axes of time."""

import functools
import html
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import plotly.graph_objects as go

from overlaptrace.resources import viewers_folder
from overlaptrace.units import format_seconds, printable

# A cause of exposed time, or of time on the critical path -> its colour in colours.css. Others are transfer.
_OF_CAUSE = {
    **dict.fromkeys(("compute", "kernel", "start-up", "gpu-launch", "gpu-copy", "gpu-sync"), "path"),
    **dict.fromkeys(("waiting", "late-sender", "late-receiver", "late-arrival"), "waiting"),
    **dict.fromkeys(("sleeping-poll", "busy-peer", "starved-peer"), "waiting"),
    **{name: name for name in ("overhead", "idle", "off-cpu")},
    "file-access": "file",
    "unexplained": "unknown",
}
# Slanted lines are not among them: they mark what is unknown or inferred.
_PATTERNS = ("", ".", "|", "-", "+")

# For series that are no class of time. Each stands out on a light page and on a dark one.
SERIES_COLOURS = ("#3b82e0", "#c98a00", "#a55fd0", "#1a9aa8", "#d6506f")
DASHED = {"color": "#8a94a3", "dash": "dash", "width": 1.5}
LONGEST_LABEL = 40


def time_axis(seconds: np.ndarray, *, linear: bool = False) -> dict[str, Any]:
    """Round ticks, each with its unit. Times that span a factor of ten get a logarithmic axis."""
    low, high = float(np.min(seconds)), float(np.max(seconds))
    if linear or low <= 0 or high < 10 * low:
        # With three digits to a label, closer ticks would read alike.
        least = max((high - low) / 6, high / 100, 1e-9)
        step = next(s for s in 10 ** np.floor(np.log10(least)) * np.array([1, 2, 5, 10]) if s >= least)
        ticks = np.arange(np.floor(low / step), np.ceil(high / step) + 1) * step
        axis = {"type": "linear", "range": [ticks[0] - step / 5, ticks[-1] + step / 5]}
    else:
        decades = 10 ** np.arange(np.floor(np.log10(low)), np.ceil(np.log10(high)) + 1)
        ticks, axis = np.outer(decades, [1, 2, 5] if high < 500 * low else [1]).ravel(), {"type": "log"}
    return axis | {"tickvals": ticks.tolist(), "ticktext": [format_seconds(tick) for tick in ticks]}


def colour_of_cause(cause: str) -> str:
    return _OF_CAUSE.get(cause, "transfer")


@functools.cache
def light(colour: str) -> str:
    """Its value in the light theme, for a figure outside a page."""
    sheet = (viewers_folder() / "styles/colours.css").read_text("utf-8")
    return re.findall(rf"--{colour}: (#\w+)", sheet)[0]


def coloured(colour: str, pattern: str = "") -> dict[str, Any]:
    hatching = {"shape": pattern, "fillmode": "overlay", "fgcolor": "#ffffff", "fgopacity": 0.55, "size": 6}
    return {"meta": colour, "marker": {"color": light(colour), "pattern": hatching}}


def looks(causes: Iterable[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """A cause has the colour of its class of time, and those of one class differ in their patterns."""
    patterns: dict[str, Iterator[str]] = defaultdict(lambda: itertools.cycle(_PATTERNS))
    for cause in causes:
        yield cause, coloured(colour := colour_of_cause(cause), next(patterns[colour]))


def as_text(text: str) -> str:
    """plotly reads some tags and entities in its labels."""
    return html.escape(printable(text), quote=False)


def new_figure(title: str, x_title: str = "", y_title: str = "") -> go.Figure:
    layout = {
        "template": "none",
        "title": {"text": title, "x": 0, "xref": "paper", "font": {"size": 14, "weight": 600}},
        "xaxis": {"title": {"text": x_title, "standoff": 8}, "automargin": True, "zeroline": False},
        "yaxis": {"title": {"text": y_title, "standoff": 8}, "automargin": True, "zeroline": False},
        "showlegend": True,
        # In the layout, this holds wherever the figure is shown. The button uploads the chart to plotly.
        "modebar": {"remove": ["sendChartToCloud"]},
        "margin": {"l": 60, "r": 20, "t": 56, "b": 60},
    }
    return go.Figure(layout=layout)


def empty_figure(title: str, reason: str) -> go.Figure:
    figure = new_figure(title).update_xaxes(visible=False).update_yaxes(visible=False)
    return figure.add_annotation(text=reason, showarrow=False, xref="paper", yref="paper", x=0.5, y=0.5)
