"""The charts of a report."""

import html
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.in_full import Analysis
from overlaptrace.analysis.overlap import hidden_bounds
from overlaptrace.analysis.results import Summary
from overlaptrace.analysis.selection import Selected
from overlaptrace.arrays.sums import Sums
from overlaptrace.figures.style import (
    LONGEST_LABEL,
    as_text,
    coloured,
    empty_figure,
    light,
    looks,
    new_figure,
)
from overlaptrace.predict.critical_path import CriticalPath
from overlaptrace.trace import NONE, Trace
from overlaptrace.units import counted, format_bytes, format_seconds

_MOST_BARS, _MOST_FINDINGS = 256, 5
_MOST_POINTS = 1500
_MOST_LINES = 10
_MOST_CELLS_A_SIDE = 128
_OF_A_SAMPLE = ", from a sample"


def all_figures(
    analysis: Analysis,
    path: CriticalPath | None = None,
    *,
    sent: Sums | None = None,
    is_sample: bool = False,
) -> list[go.Figure]:
    """For an analysis with the tables of only a sample, `sent` is the sum of all windows' `bytes_sent`."""
    return [
        # A cause counts each second once, so beside a finding of its name it would be a second figure.
        cost_by_finding(analysis) if analysis.findings else exposed_by_cause(analysis),
        overlap_per_step(analysis),
        test_duration_against_bytes(analysis, is_sample),
        communication_matrix(analysis, sent),
        *([critical_path_by_line(path)] if path else []),
    ]


def cost_by_finding(analysis: Summary) -> go.Figure:
    """The finding that leads each group, by the rank that paid. Each series adds up to its finding's cost."""
    title = "Cost of the findings by rank"
    leads = [lead for lead, *_ in analysis.groups]
    costs = {n: lead.hits.rank_costs_ns / 1e9 for n, lead in enumerate(leads[:_MOST_FINDINGS]) if lead.hits}
    if not costs:
        return empty_figure(title, "This run has no findings.")
    seconds, width = _mean_of_runs(pd.DataFrame(costs).reindex(analysis.trace.arrays.ranks.rank).fillna(0))
    title += f" (the first {_MOST_FINDINGS})" * (len(leads) > _MOST_FINDINGS)
    bars = {
        n: {"name": f"{n + 1}. {leads[n].kind}: {format_seconds(leads[n].seconds)}"}
        | coloured(f"finding-{n + 1}")
        for n in costs
    }
    return _stacked_by_rank(analysis, title, "cost", seconds, width, bars)


def exposed_by_cause(analysis: Summary) -> go.Figure:
    """Stacked bars, one a rank. Over 256 ranks, each bar is the mean of a run of neighbours."""
    title = "Exposed time by cause and rank"
    causes = analysis.causes[analysis.causes["seconds"] > 0]
    if not len(causes):
        return empty_figure(title, "No communication was exposed.")
    ranks = analysis.trace.arrays.ranks.rank
    seconds = causes.groupby(["rank", "cause"], observed=True)["seconds"].sum().unstack(fill_value=0)
    seconds, width = _mean_of_runs(seconds.reindex(ranks, fill_value=0))
    in_order = looks(seconds.sum().sort_values(ascending=False).index)
    bars = {cause: {"name": html.escape(str(cause), quote=False)} | look for cause, look in in_order}
    return _stacked_by_rank(analysis, title, "exposed time", seconds, width, bars)


def _stacked_by_rank(
    analysis: Summary,
    title: str,
    what: str,
    seconds: pd.DataFrame,
    width: int,
    bars: dict[Any, dict[str, Any]],
) -> go.Figure:
    """`bars` has the name and the look of each column. A row is the mean of `width` ranks."""
    unit, scale = _time_unit(seconds.sum(axis=1).max())
    figure = new_figure(title, _run_title("rank", width), f"{what} ({unit})")
    for column, bar in bars.items():
        figure.add_bar(
            x=seconds.index.to_numpy(),
            y=seconds[column].to_numpy() * scale,
            hovertemplate=f"rank %{{x}}: %{{y:.3~g}} {unit}",
            **bar,
        )
    return figure.update_layout(barmode="stack", xaxis=_whole_ticks(len(analysis.trace.ranks)))


def overlap_per_step(analysis: Summary) -> go.Figure:
    """Hidden and exposed time in each step, as the mean over ranks."""
    title = "Overlap per step"
    if not len(analysis.steps):
        return empty_figure(title, "Nothing in this run repeats as a step.")
    step = analysis.steps["step"] + 1  # as --steps counts them
    ns, (low_ns, more_ns) = analysis.steps, hidden_bounds(analysis.trace, analysis.steps)
    parts = {name: ns[f"{name}_ns"] for name in ("transfer", "waiting")}
    parts["overhead"] = ns["exposed_ns"] - ns["transfer_ns"] - ns["waiting_ns"]
    times = pd.DataFrame(parts | {"hidden": low_ns, "maybe hidden": more_ns}).groupby(step).mean() / 1e9
    if analysis.typical_step and len(times) < analysis.typical_step["total"]:
        title += _OF_A_SAMPLE
    times, width = _mean_of_runs(times)
    unit, scale = _time_unit(times.sum(axis=1).max())
    figure = new_figure(title, _run_title("step", width), f"communication per rank ({unit})")
    for name in times.columns[times.any()]:
        figure.add_bar(
            name=name,
            x=times.index.to_numpy(),
            y=times[name].to_numpy() * scale,
            **(coloured("unknown", "/") if name == "maybe hidden" else coloured(name)),
            hovertemplate=f"step %{{x}}: %{{y:.3~g}} {unit}",
        )
    gap = 0.2 if len(times) <= 64 else 0
    return figure.update_layout(barmode="stack", bargap=gap, xaxis=_whole_ticks(len(times)))


def test_duration_against_bytes(analysis: Analysis, is_sample: bool = False) -> go.Figure:
    """One point a Test or Wait call. A duration that grows with the bytes means the call does the copy.

    Each series shows at most 1,500 calls, evenly spread by duration and with the longest among them.
    """
    title = "Test and Wait duration against bytes moved" + _OF_A_SAMPLE * is_sample
    calls = analysis.trace.calls
    landed, completed = _bytes_by_call(analysis.trace)
    moved = np.where(completed > landed, completed, landed)
    single = (calls["count"] == 1).to_numpy() & ~calls["open"].to_numpy()
    duration = np.where(single, calls["busy_ns"], calls["longest_ns"]) / 1e9
    polls = calls["role"].isin(("test", "wait")).to_numpy() & Selected(analysis.trace).touches(calls)
    if not polls.any():
        return empty_figure(title, f"This {'sample has' if is_sample else 'run made'} no Test or Wait call.")
    polls &= ~np.isnan(completed)
    if not polls.any():
        return empty_figure(title, "The sizes of this run's messages are unknown.")

    unit, scale = _time_unit(duration[polls].max())
    power = min(int(np.log2(max(moved[polls].max(), 1))) // 10, 3)
    byte_unit = ("bytes", "KiB", "MiB", "GiB")[power]
    figure = new_figure(title, f"received in the call ({byte_unit})", f"duration ({unit})")
    for role, colour, symbol in (("test", "moving", "circle"), ("wait", "completion", "diamond")):
        for basis, chosen in (("observed", completed <= landed), ("inferred", completed > landed)):
            rows = np.flatnonzero((calls["role"] == role).to_numpy() & polls & chosen)
            if not len(rows):
                continue
            rows = rows[np.argsort(-duration[rows], kind="stable")][:: -(-len(rows) // _MOST_POINTS)]
            figure.add_scatter(
                name=f"{role.title()}, {basis}",
                x=moved[rows] / 1024**power,
                y=duration[rows] * scale,
                mode="markers",
                cliponaxis=False,
                meta=colour,
                marker={
                    "color": light(colour),
                    "symbol": symbol + ("-open" * (basis == "inferred")),
                    "opacity": 0.6,
                },
                hovertemplate=f"%{{x:.3~g}} {byte_unit} in %{{y:.3~g}} {unit}",
            )
    return figure.update_xaxes(rangemode="tozero").update_yaxes(rangemode="tozero")


# Keeps pytest from collecting it from a test module that imports it by name.
test_duration_against_bytes.__test__ = False  # type: ignore[attr-defined]


def _cells(trace: Trace) -> tuple[int, int]:
    """Of the matrix: the ranks in a cell, and the cells along a side."""
    count = int(trace.ranks["rank"].max()) + 1
    width = -(-count // _MOST_CELLS_A_SIDE)
    return width, -(-count // width)


def bytes_sent(evidence: Evidence) -> Sums:
    """By cell of the matrix, for the messages that arrived in one window."""
    own, (width, side) = evidence.lifetimes, _cells(evidence.trace)
    arrived = own.is_receive & ~evidence.operations.has("state", "pending")
    rows = np.flatnonzero(arrived & (own.partner != NONE) & own.selected & evidence.owned)
    rank = evidence.operations.rank
    cell = rank[own.partner[rows]] // width * side + rank[rows] // width
    return Sums.by(
        {"cell": cell}, bytes=own.size[rows], unsized=(evidence.operations.bytes[rows] == NONE) * 1.0
    )


def communication_matrix(analysis: Analysis, cells: Sums | None = None) -> go.Figure:
    """Point-to-point bytes from each sender to each receiver. Over 128 ranks, neighbours share a cell."""
    title = "Communication matrix"
    cells = bytes_sent(analysis.evidence) if cells is None else cells
    if not len(cells):
        return empty_figure(title, "This run has no point-to-point messages.")
    if unsized := int(cells["unsized"].sum()):
        title += f", without {counted(unsized, 'message')} of unknown size"
    width, side = _cells(analysis.trace)
    sent = np.bincount(cells["cell"], cells["bytes"], side * side).reshape(side, side)
    used = (
        np.bincount(cells["cell"], (cells["bytes"] > 0) | (cells["unsized"] == 0), side * side).reshape(
            side, side
        )
        > 0
    )
    ticks = np.linspace(0, sent.max(), 3)
    figure = new_figure(title, _run_title("receiver", width), _run_title("sender", width))
    figure.add_heatmap(
        z=np.where(used, sent, np.nan),
        x=np.arange(side) * width,
        y=np.arange(side) * width,
        zmin=0,
        zmax=max(sent.max(), 1),
        colorscale=[[0, "#cfe6f5"], [1, light("moving")]],
        colorbar={"tickvals": ticks, "ticktext": [format_bytes(t) for t in ticks], "thickness": 10},
        hoverongaps=False,
        hovertemplate="%{y} to %{x}: %{z:,} bytes<extra></extra>",
        xgap=int(side <= 32),
        ygap=int(side <= 32),
    )
    square = {"showgrid": False, "zeroline": False, "constrain": "domain", **_whole_ticks(side)}
    return figure.update_layout(xaxis=square, yaxis={**square, "autorange": "reversed", "scaleanchor": "x"})


def critical_path_by_line(path: CriticalPath) -> go.Figure:
    """The lines that hold most of the path, each split by cause. Compute goes by the call that ends it."""
    seconds = path.lines.pivot_table("seconds", "site", "cause", aggfunc="sum", fill_value=0)
    seconds = seconds.loc[seconds.sum(axis=1).nlargest(_MOST_LINES).index]
    unit, scale = _time_unit(seconds.sum(axis=1).max())
    title = "Critical path by line and cause" + _OF_A_SAMPLE * bool(path.sample)
    figure = new_figure(title, f"time on the path ({unit})")
    for cause, look in looks(seconds.sum()[lambda total: total > 0].sort_values(ascending=False).index):
        figure.add_bar(
            name="compute before it" if cause == "compute" else cause,
            y=np.arange(len(seconds)),
            x=seconds[cause].to_numpy() * scale,
            orientation="h",
            **look,
            hovertemplate=f"%{{x:.3~g}} {unit}",
        )
    labels = [as_text(site[:LONGEST_LABEL]) for site in seconds.index]
    lines = {"tickvals": np.arange(len(labels)), "ticktext": labels, "autorange": "reversed"}
    return figure.update_layout(barmode="stack", yaxis=lines)


def _bytes_by_call(trace: Trace) -> tuple[np.ndarray, np.ndarray]:
    """For each call: the bytes seen to land in it, and those of unseen receives that it completed.

    The second is NaN if the size of one is unknown.
    """
    calls, operations, landings = trace.calls, trace.operations, trace.landings
    operation = landings["operation"].to_numpy()
    size = operations["bytes"].to_numpy()
    # Words that never changed are no evidence, so those that did stand for the whole message.
    words = np.bincount(operation, landings["words"], len(operations))
    seen = pd.DataFrame(
        {
            "rank": operations["rank"].to_numpy()[operation],
            "middle_ns": (landings["since_ns"] + landings["seen_ns"]) // 2,
            "bytes": size[operation] * landings["words"].to_numpy() / np.maximum(words[operation], 1),
        }
    )
    single = calls.loc[calls["count"] == 1, ["rank", "start_ns", "end_ns"]].reset_index(names="call")
    seen = pd.merge_asof(
        seen.sort_values("middle_ns"),
        single.sort_values("start_ns"),
        left_on="middle_ns",
        right_on="start_ns",
        by="rank",
    )
    seen = seen[seen["middle_ns"] <= seen["end_ns"]]
    landed = np.bincount(seen["call"].to_numpy().astype(np.int64), seen["bytes"], len(calls))

    completer = operations["complete_call"].to_numpy()
    received = (operations["kind"] == "receive") & (operations["state"] == "complete")
    unseen = received.to_numpy() & (words == 0) & (completer != NONE)
    return landed, np.bincount(completer[unseen], np.where(size == NONE, np.nan, size)[unseen], len(calls))


def _mean_of_runs(table: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """The index is in order, and may skip numbers."""
    numbers = table.index.to_numpy()
    width = int(numbers[-1] - numbers[0]) // _MOST_BARS + 1
    return table.groupby(numbers - (numbers - numbers[0]) % width).mean(), width


def _run_title(name: str, width: int) -> str:
    return name if width == 1 else f"{name} (in groups of {width:,})"


def _whole_ticks(count: int) -> dict[str, int]:
    return {"dtick": 1} if count <= 8 else {}


def _time_unit(seconds: float) -> tuple[str, float]:
    return ("s", 1.0) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
