"""The probe as one HTML page with charts, which opens offline."""

from typing import Any

import numpy as np
import plotly.graph_objects as go

from overlaptrace.figures.style import DASHED, SERIES_COLOURS, as_text, time_axis
from overlaptrace.probe.output.tables import UNKNOWN, name_of_trial, tables
from overlaptrace.probe.results import FAILURES, Probe
from overlaptrace.render.page import text
from overlaptrace.render.report_page import beside, caption, card, notice, plot, report_page, table
from overlaptrace.units import format_bytes, format_seconds

_VERDICTS = {"ok": "better", "faster": "better", "unavailable": "quiet"}
_VERDICTS |= dict.fromkeys((*FAILURES, "failed", "slower"), "worse")
_HEIGHT, _ROW_HEIGHT = 320, 30


def page(probe: Probe) -> str:
    parts, figures = [notice(probe.notes)], []
    charts = {"progress": _hidden_chart, "links": _link_chart, "ranking": _ranking_chart}
    for each in tables(probe):
        figure = charts[each.topic](probe, each.scope) if each.topic in charts else None
        figures += [figure] if figure else []
        cells = table([each.header, *each.rows], verdicts=_VERDICTS)
        chart = plot(figure) if figure else ""
        both = beside(chart, cells) if each.topic == "links" else chart + cells
        parts.append(card(each.title, both, caption(each.caption)))
    parts.append(card("To reproduce", f"<pre>{text(probe.command)}</pre>") * bool(probe.command))
    return report_page("probe", [probe.system.mpi], parts, figures)


def _figure(height: int = _HEIGHT) -> go.Figure:
    axis = {"automargin": True, "zeroline": False, "title": {"standoff": 8}}
    layout = {"template": "none", "height": height, "margin": {"t": 30, "b": 30, "l": 60, "r": 10}}
    legend = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"}
    return go.Figure(layout=layout | {"legend": legend, "xaxis": axis, "yaxis": axis})


def _hidden_chart(probe: Probe, scope: str) -> go.Figure:
    """Nothing hidden is a flat bar, and nothing known a question mark."""
    rows = [row for row in probe.progress if row.scope == scope]
    # On two lines, the sizes of all operations fit side by side.
    sizes = [format_bytes(row.bytes).replace(" ", "<br>") for row in rows]
    labels = [[as_text(row.operation) for row in rows], sizes]
    figure = _figure()
    for name, shares, fill in (
        ("work, then Wait", [row.hidden for row in rows], "var(--hidden)"),
        ("polling: Test during the work", [row.hidden_polling for row in rows], "var(--band)"),
    ):
        figure.add_bar(
            name=name,
            x=labels,
            y=[share or 0 for share in shares],
            text=[UNKNOWN * (share is None) for share in shares],
            hovertext=["not known" if share is None else f"{share:.0%}" for share in shares],
            constraintext="none",
            textposition="outside",
            cliponaxis=False,
            marker={
                "color": fill,
                "line": {"color": "var(--hidden)", "width": [2 * (s is not None) for s in shares]},
            },
            hovertemplate="%{hovertext}",
        )
    figure.update_layout(bargroupgap=0.12)
    figure.update_xaxes(showgrid=False, ticklabelstandoff=-2, dividercolor="var(--line)")
    return figure.update_yaxes(title_text="hidden", range=[-0.01, 1.03], dtick=0.25, tickformat=".0%")


def _link_chart(probe: Probe, scope: str) -> go.Figure:
    rows = [row for row in probe.links if row.scope == scope]
    sizes = [row.bytes for row in rows]
    series = {
        "one way": [row.one_way_seconds for row in rows],
        "both ways at once": [row.exchange_seconds for row in rows],
    }
    figure = _figure()
    for (name, seconds), colour in zip(series.items(), SERIES_COLOURS, strict=False):
        times = list(map(format_seconds, seconds))
        look = {"mode": "lines+markers", "line_color": colour, "hovertemplate": "%{text}"}
        figure.add_scatter(name=name, x=sizes, y=seconds, text=times, **look)
    for limit in probe.eager_limits:
        if limit.scope == scope and limit.bytes and not limit.at_least:
            at = limit.bytes
            figure.add_shape(type="line", x0=at, x1=at, y0=0, y1=1, yref="paper", line=DASHED)
            place = {"x": np.log10(at), "xanchor": "right", "xshift": -4, "y": 1, "yref": "paper"}
            figure.add_annotation(text=f"eager up to <b>{at:,} bytes</b>", showarrow=False, **place)
    ticks = {"tickvals": sizes, "ticktext": list(map(format_bytes, sizes))}
    figure.update_xaxes(title_text="message size", type="log", **ticks)
    return figure.update_yaxes(time_axis(np.array(list(series.values()))), title_text="time")


def _ranking_chart(probe: Probe, scope: str) -> go.Figure | None:
    ranked = [
        (trial, trial.relative_time) for trial in probe.ranking if trial.relative_time and trial.repeats
    ]
    if not ranked:
        return None
    spread = {
        "array": [max(trial.repeats) - time for trial, time in ranked],
        "arrayminus": [time - min(trial.repeats) for trial, time in ranked],
        "color": SERIES_COLOURS[0],
    }
    places = list(range(len(ranked)))
    figure = _figure(_ROW_HEIGHT * (len(ranked) + 3))
    figure.add_scatter(
        x=[time for _, time in ranked],
        y=places,
        error_x=spread,
        mode="markers",
        marker={"color": SERIES_COLOURS[0], "size": 9},
        hovertemplate="%{x:.2f}<extra></extra>",
    )
    figure.add_shape(type="line", x0=1, x1=1, y0=0, y1=1, yref="paper", line=DASHED)
    for words, side, shift in (("← faster", "right", -6), ("slower →", "left", 6)):
        place = {"x": 0, "xanchor": side, "xshift": shift, "y": 1, "yref": "paper", "yanchor": "bottom"}
        figure.add_annotation(text=words, showarrow=False, **place)
    figure.update_xaxes(
        title_text="time, against the job as launched",
        type="log",
        **_ratio_ticks([1, *(time for trial, _ in ranked for time in trial.repeats)]),
    )
    labels = [as_text(name_of_trial(trial)) for trial, _ in ranked]
    return figure.update_yaxes(tickvals=places, ticktext=labels, range=[len(ranked) - 0.5, -0.5])


def _ratio_ticks(ratios: list[float]) -> dict[str, Any]:
    """Of a logarithmic axis, since one bad setting can be a hundred times slower. One lies at 1."""
    low, high = min(ratios), max(ratios)
    if high < 3 * low:
        step = next((step for step in (0.01, 0.02, 0.05, 0.1) if high - low < 10 * step), 0.2)
        ticks = np.arange(1, high / step + 2) * step
    else:
        ticks = np.outer(10.0 ** np.arange(-3, np.log10(high) + 1), [1, 2, 5]).ravel()
    return {"tickvals": ticks.tolist(), "ticktext": [f"{tick:g}" for tick in ticks]}
