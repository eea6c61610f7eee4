"""The probe as one HTML page with charts, which opens offline."""

import html

import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

from overlaptrace.probe.output.tables import Table, name_of_trial, tables
from overlaptrace.probe.results import FAILURES, Probe
from overlaptrace.units import format_bytes, printable

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; max-width: 62rem; margin: 2rem auto;
       padding: 0 1rem; }
h2 { margin-top: 2.2rem; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin-top: 1rem; }
th, td { text-align: left; vertical-align: top; padding: .2rem .9rem .2rem .4rem;
         border-bottom: 1px solid #e1e5ea; }
pre { background: #f3f5f7; padding: .8rem; white-space: pre-wrap; overflow-wrap: anywhere; }
.caption, .absent { color: #5d6877; }
.short { white-space: nowrap; }
.good { color: #0a6b3d; }
.bad { color: #b3261e; font-weight: 600; }
"""
_CLASSES = {"ok": "good", "faster": "good", "unavailable": "absent"}
_CLASSES |= dict.fromkeys((*FAILURES, "failed", "slower"), "bad")
_BLUE, _ORANGE = "#2f6fb7", "#e08a1e"


def page(probe: Probe) -> str:
    title = f"MPI probe: {_text(probe.system.mpi)}"
    body = [f"<h1>{title}</h1>", *(f"<p><b>Note:</b> {_text(note)}</p>" for note in probe.notes)]
    charts = {"progress": _hidden_chart, "links": _link_chart, "ranking": _ranking_chart}
    for table in tables(probe):
        body.append(f"<h2>{_text(table.title)}</h2>")
        if table.topic in charts:
            figure = charts[table.topic](probe, table.scope)
            figure.update_layout(template="plotly_white", margin={"t": 30, "b": 10, "l": 10, "r": 10})
            figure.update_layout(legend={"orientation": "h", "y": 1.0, "yanchor": "bottom"})
            options = {"full_html": False, "include_plotlyjs": False, "default_height": "380px"}
            body.append(figure.to_html(config={"displaylogo": False}, **options))
        body += [_table(table), f'<p class="caption">{_text(table.caption)}</p>']
    body += ["<h2>To reproduce</h2>", f"<pre>{_text(probe.command)}</pre>"]
    head = f'<meta charset="utf-8"><title>{title}</title><style>{_STYLE}</style>'
    return "\n".join(
        ['<!doctype html><html lang="en">', head, f"<script>{get_plotlyjs()}</script>", *body, "</html>\n"]
    )


def _text(text: str) -> str:
    """Safe in HTML and in plotly's labels, which read some tags too."""
    return html.escape(printable(text), quote=False)


def _table(table: Table) -> str:
    def cell(text: str) -> str:
        kind = _CLASSES.get(text, "short" if len(text) < 16 else "")
        return f'<td class="{kind}">{_text(text)}</td>'

    rows = ["".join(map(cell, row)) for row in table.rows]
    if any(table.header):
        rows.insert(0, "".join(f"<th>{_text(name)}</th>" for name in table.header))
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"


def _hidden_chart(probe: Probe, scope: str) -> go.Figure:
    rows = [row for row in probe.progress if row.scope == scope]
    labels = [[_text(row.operation) for row in rows], [format_bytes(row.bytes) for row in rows]]
    figure = go.Figure()
    figure.add_bar(name="work, then Wait", x=labels, y=[row.hidden for row in rows], marker_color=_BLUE)
    polling = [row.hidden_polling for row in rows]
    figure.add_bar(name="Test during the work", x=labels, y=polling, marker_color=_ORANGE)
    return figure.update_yaxes(title="hidden", range=[0, 1], tickformat=".0%")


def _link_chart(probe: Probe, scope: str) -> go.Figure:
    rows = [row for row in probe.links if row.scope == scope]
    sizes = [row.bytes for row in rows]
    figure = go.Figure()
    figure.add_scatter(name="one way", x=sizes, y=[row.one_way_seconds for row in rows], line_color=_BLUE)
    exchanges = [row.exchange_seconds for row in rows]
    figure.add_scatter(name="both ways at once", x=sizes, y=exchanges, line_color=_ORANGE)
    seconds = [*exchanges, *(row.one_way_seconds for row in rows)]
    for limit in probe.eager_limits:
        if limit.scope == scope and limit.bytes and not limit.at_least:
            line = {"dash": "dot", "color": "gray"}
            heights = [min(seconds), max(seconds)]
            figure.add_scatter(name="eager limit", x=[limit.bytes] * 2, y=heights, mode="lines", line=line)
    figure.update_xaxes(type="log", tickvals=sizes, ticktext=[format_bytes(size) for size in sizes])
    return figure.update_yaxes(title="time", type="log", dtick=1, tickformat="~s", ticksuffix="s")


def _ranking_chart(probe: Probe, scope: str) -> go.Figure:
    ranked = [
        (trial, trial.relative_time) for trial in probe.ranking if trial.relative_time and trial.repeats
    ]
    spread = {
        "array": [max(trial.repeats) - time for trial, time in ranked],
        "arrayminus": [time - min(trial.repeats) for trial, time in ranked],
    }
    labels = [_text(name_of_trial(trial)) for trial, _ in ranked]
    places = list(range(len(ranked)))
    figure = go.Figure()
    times = [time for _, time in ranked]
    figure.add_scatter(x=times, y=places, error_x=spread, mode="markers", marker={"color": _BLUE, "size": 9})
    figure.add_vline(x=1, line_dash="dot", line_color="gray")
    figure.update_xaxes(title="time, against the job as launched", type="log")
    return figure.update_yaxes(tickvals=places, ticktext=labels, autorange="reversed", zeroline=False)
