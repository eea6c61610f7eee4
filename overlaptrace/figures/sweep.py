"""The chart of `sweep`."""

from typing import Any

import pandas as pd
import plotly.graph_objects as go

from overlaptrace.figures.style import (
    DASHED,
    LONGEST_LABEL,
    SERIES_COLOURS,
    as_text,
    new_figure,
    time_axis,
)
from overlaptrace.predict.sweep import Crossover, Sweep
from overlaptrace.units import format_seconds

# The share of a row of close-ups that is left for its labels.
_ROW_GAP = 0.35


def latency_sweep(sweep: Sweep) -> go.Figure:
    """A curve for each trace. Beside them, a close-up of each crossover, on linear axes."""
    seconds = pd.concat([sweep.seconds, sweep.at_crossovers]).groupby(level=0).first()
    whole, crossovers = seconds[seconds.index > 0], sweep.crossovers
    figure = new_figure("Predicted run time against latency", "latency", "run time")
    for number, (name, column) in enumerate(whole.items()):
        figure.add_scatter(name=as_text(name), **_curve(column, number))
    figure.update_layout(xaxis=time_axis(whole.index.to_numpy()), yaxis=time_axis(whole.to_numpy()))
    for number, crossover in enumerate(crossovers):
        if (at := crossover.latency_seconds) > 0:
            figure.add_shape(type="line", x0=at, x1=at, y0=0, y1=1, yref="y domain", line=DASHED)
        _add_close_up(figure, seconds, crossover, number, len(crossovers))
    legend = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"}
    layout = {"legend": legend, "height": max(420, 260 * len(crossovers)), "margin_t": 80, "hovermode": "x"}
    figure.update_layout(layout, title={"y": 1, "yanchor": "top", "pad_t": 12})
    return figure.update_layout(xaxis_domain=[0, 0.5] if crossovers else [0, 1])


def _curve(seconds: pd.Series, number: int) -> dict[str, Any]:
    """Of the trace with this number."""
    lap, colour = divmod(number, len(SERIES_COLOURS))
    return {
        "x": seconds.index.to_numpy(),
        "y": seconds.to_numpy(),
        "mode": "lines+markers",
        "line": {"color": SERIES_COLOURS[colour], "dash": ("solid", "dash", "dot")[lap % 3]},
        "legendgroup": str(number),
        "text": [f"{format_seconds(time)} at {format_seconds(at)}" for at, time in seconds.items()],
        "hovertemplate": "%{text}",
    }


def _add_close_up(
    figure: go.Figure, seconds: pd.DataFrame, crossover: Crossover, row: int, rows: int
) -> None:
    """How far each of the two is behind the other. Their run times may be too alike to see them cross."""
    at, latencies = crossover.latency_seconds, seconds.index
    first = max(latencies[latencies <= min(at / 2, crossover.low_seconds)], default=latencies[0])
    last = min(latencies[latencies > max(at * 1.5, crossover.high_seconds)], default=latencies[-1])
    pair = seconds.loc[first:last, [crossover.faster_below, crossover.faster_above]]
    behind = pair.sub(pair.min(axis=1), axis=0)
    x, y = f"x{row + 2}", f"y{row + 2}"
    for name, column in behind.items():
        curve = _curve(column, seconds.columns.get_loc(name))
        figure.add_scatter(name=as_text(name), xaxis=x, yaxis=y, showlegend=False, **curve)
    upright = {"xref": x, "yref": f"{y} domain", "y0": 0, "y1": 1}
    low, high = max(crossover.low_seconds, first), min(crossover.high_seconds, last)
    band = {"fillcolor": DASHED["color"], "opacity": 0.2, "line_width": 0, "layer": "below"}
    figure.add_shape(type="rect", x0=low, x1=high, **band, **upright)
    figure.add_shape(type="line", x0=at, x1=at, line=DASHED, **upright)
    label = f"{as_text(crossover.faster_above[-LONGEST_LABEL:])} wins from <b>{format_seconds(at)}</b>"
    place = {"xref": x, "x": at, "yref": f"{y} domain", "y": 1, "yanchor": "bottom"}
    side = ("left", "center", "right")[min(int(3 * (at - first) / (last - first)), 2)]
    figure.add_annotation(text=label, showarrow=False, xanchor=side, **place)
    top = 1 - row / (rows - _ROW_GAP)
    domains = {x: [0.61, 1], y: [max(top - (1 - _ROW_GAP) / (rows - _ROW_GAP), 0), top]}
    for axis, other, title, values in (
        (x, y, "latency, close up", behind.index),
        (y, x, "behind the other", behind),
    ):
        figure.layout[f"{axis[0]}axis{axis[1:]}"] = time_axis(values.to_numpy(), linear=True) | {
            "domain": domains[axis],
            "anchor": other,
            "title": {"text": title, "standoff": 8},
            "zeroline": False,
            "automargin": True,
        }
