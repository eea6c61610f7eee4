"""Puts a trace's data into the viewer, keeping the file small enough to copy and open."""

import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from plotly.graph_objects import Figure

from overlaptrace.analysis.account import hiding
from overlaptrace.analysis.in_full import Analysis
from overlaptrace.figures import all_figures
from overlaptrace.outputs import write_text
from overlaptrace.predict import Outlook
from overlaptrace.render.timeline import html
from overlaptrace.render.timeline.caption import caption
from overlaptrace.render.timeline.detail import Cut, choose_detail, count_events, cut_of
from overlaptrace.render.timeline.opening import leading_rank, opening_window
from overlaptrace.render.timeline.outline import outline, rank_outlines
from overlaptrace.render.timeline.overview import BIN_KINDS, bin_edges, binned_shares, encode_shares
from overlaptrace.render.timeline.phases import request_phases
from overlaptrace.render.timeline.strip import strip_table
from overlaptrace.render.timeline.tables import PageTables
from overlaptrace.render.timeline.threads import thread_table
from overlaptrace.render.timeline.views import Views

# Calls, requests, regions and GPU work. More than this would make the page slow to open.
MOST_EVENTS = 2_500_000
# Compressed. As base64, and with plotly.js beside it, this keeps a page under 25 MB.
_MOST_EVENT_BYTES = 16_000_000


def write_timeline(
    analysis: Analysis,
    path: str | Path,
    *,
    ranks: Iterable[int] | None = None,
    start_ns: int | None = None,
    end_ns: int | None = None,
    outlook: Outlook | None = None,
) -> None:
    page = render_timeline(analysis, ranks=ranks, start_ns=start_ns, end_ns=end_ns, outlook=outlook)
    write_text(path, page)


def render_timeline(
    analysis: Analysis,
    *,
    ranks: Iterable[int] | None = None,
    start_ns: int | None = None,
    end_ns: int | None = None,
    outlook: Outlook | None = None,
    opening: tuple[int, int] | None = None,
    charts: bool = True,
    most_events: int = MOST_EVENTS,
) -> str:
    """The page as text. Pages of one width whose `opening` windows are equally long share a time scale.

    With an `outlook`, it shows the critical path and what each fix would gain.
    """
    outlook = outlook or Outlook()
    cut, path = cut_of(analysis.trace, ranks, start_ns, end_ns), outlook.critical_path
    leader, sample = leading_rank(analysis, cut.ranks), path.sample if path else None
    opening = opening or opening_window(analysis, rank=leader, within=cut.span, sample=sample)
    figures = all_figures(analysis, path) if charts else []
    views = Views.of(context := analysis.evidence.context, cut)
    described = views.describe(analysis, analysis.trace, context, views(analysis.evidence))
    return page_text(analysis, outlook, cut, opening, figures, described, most_events=most_events)


def page_text(
    analysis: Analysis,
    outlook: Outlook,
    cut: Cut,
    opening: tuple[int, int],
    figures: Sequence[Figure],
    views: dict[str, Any],
    shares: np.ndarray | None = None,
    most_events: int = MOST_EVENTS,
) -> str:
    """Unless all of the cut was read, it needs the overview's `shares`."""
    leader = leading_rank(analysis, cut.ranks)
    evidence = analysis.evidence
    phases = request_phases(evidence)
    strip, threads = strip_table(evidence, phases), thread_table(evidence)

    while True:
        detail = choose_detail(analysis, cut, opening, most_events)
        tables = PageTables(analysis, phases, strip, threads, outlook.critical_path, detail)
        encoded = tables.encoded(cut.ranks)
        events = zlib.compress(b"".join(data for _, data in encoded), level=4)
        if len(events) <= _MOST_EVENT_BYTES or not most_events:
            break
        fitting = count_events(analysis.trace, detail) * _MOST_EVENT_BYTES / len(events)
        most_events = int(0.9 * min(fitting, most_events))

    if shares is None:
        shares = binned_shares(
            strip, evidence.activity.axis, evidence.derived(hiding), cut.ranks, bin_edges(cut)
        )
    description: dict[str, Any] = outline(analysis, outlook, cut, detail, tables, phases) | {
        "ranks": [
            rank | {"rows": rows, "bytes": len(data)}
            for rank, (rows, data) in zip(rank_outlines(analysis, cut, detail, leader), encoded, strict=True)
        ],
        "thread_states": threads["state"].cat.remove_unused_categories().cat.categories.tolist(),
        "whole": detail.whole,
        "opening": opening,
        "leader": leader,
        "caption": caption(analysis, phases, leader, opening),
        "charts": len(figures),
        "bins": shares.shape[-1],
        "bin_kinds": BIN_KINDS,
        "kinds_shown": [kind for n, kind in enumerate(BIN_KINDS) if shares[:, n].sum() > 0],
    }
    return html.assemble(description, views, events, encode_shares(shares, by_rank=not detail.whole), figures)
