"""A diff as one HTML page that opens offline: its tables, then both timelines on one scale."""

import html

from overlaptrace.diff.comparison import FASTER, SLOWER, UNCHANGED, Diff
from overlaptrace.diff.excerpt import Excerpt
from overlaptrace.diff.text import about, headline, tables
from overlaptrace.render.timeline import opening_window, render_timeline
from overlaptrace.render.timeline.page import MOST_EVENTS
from overlaptrace.units import printable

_CLASSES = {SLOWER: "slower", FASTER: "faster", UNCHANGED: "same"}
_STYLE = """
:root { color-scheme: light dark; }
body { margin: 0; padding: 14px 0; font: 13px/1.45 Inter, system-ui, sans-serif;
       background: light-dark(#f4f6f8, #0e1218); color: light-dark(#17202c, #e6ebf1); }
h1, h2, p, table { margin: 0 16px 8px; overflow-wrap: anywhere; }
h1 { font-size: 19px; }
h2 { margin-top: 22px; font-size: 15px; }
h2 small, .note, .same, th { color: light-dark(#5a6675, #9ba7b6); font-weight: 400; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 2px 0 2px 24px; text-align: right; white-space: nowrap; }
th { padding-top: 12px; border-bottom: 1px solid light-dark(#d9dee5, #2f3946); }
tr > :first-child { padding-left: 0; text-align: left; white-space: normal; }
tr > :last-child { text-align: left; }
tr:not(.same) td:last-child { font-weight: 650; }
.slower td:last-child { color: light-dark(#c85200, #f07a28); }
.faster td:last-child { color: light-dark(#00795a, #2fc79c); }
iframe { display: block; width: 100%; height: 660px; border: 0; }
"""
# Each timeline keeps its own place, since the runs do not line up, and follows the other's zoom.
_ONE_SCALE = """
const frames = [...document.querySelectorAll("iframe")];
const length = ({ state }) => state.view.end - state.view.start;
let shared = null;
function follow() {
  const timelines = frames.map((frame) => frame.contentWindow.timeline);
  if (timelines.every(Boolean)) {
    shared ??= length(timelines[0]);
    const zoomed = timelines.find((timeline) => Math.abs(length(timeline) / shared - 1) > 1e-6);
    if (zoomed) {
      const zoom = (timeline, to) => {
        const middle = (timeline.state.view.start + timeline.state.view.end) / 2;
        timeline.setView({ start: middle - to / 2, end: middle + to / 2 });
      };
      const other = timelines.find((timeline) => timeline !== zoomed);
      zoom(other, length(zoomed));
      // The shorter run may not reach that far.
      shared = length(other);
      if (length(zoomed) > shared * (1 + 1e-6)) zoom(zoomed, shared);
    }
  }
  requestAnimationFrame(follow);
}
if (frames.length === 2) follow();
"""


def _text(text: str) -> str:
    return html.escape(printable(text))


def _table(diff: Diff) -> str:
    rows = []
    for header, *body in tables(diff):
        rows.append("<tr>" + "".join(f"<th>{_text(cell)}</th>" for cell in header) + "</tr>")
        for row in body:
            cells = "".join(f"<td>{_text(cell)}</td>" for cell in row)
            rows.append(f'<tr class="{_CLASSES.get(row[-1], "")}">{cells}</tr>')
    return "\n".join(["<table>", *rows, "</table>"])


def _opening(run: Excerpt) -> tuple[int, int]:
    analysis, first, last = run
    return opening_window(analysis, within=None if first is None or last is None else (first, last))


def page(diff: Diff, names: tuple[str, str], runs: tuple[Excerpt | None, Excerpt | None]) -> str:
    """`runs` are the ones to draw; None for a side that is only a baseline file."""
    windows = [_opening(run) if run else (0, 0) for run in runs]
    length = max(end - start for start, end in windows)
    body = [f"<h1>{_text(headline(diff))}</h1>", *(f"<p>{_text(line)}</p>" for line in diff.structure)]
    body += [_table(diff), *(f'<p class="note">{_text(warning)}</p>' for warning in diff.warnings)]
    sides = zip(("Before", "After"), names, (diff.before, diff.after), runs, windows, strict=True)
    for title, name, profile, run, (start, _) in sides:
        body.append(f"<h2>{title} <small>{_text(name)} ({_text(about(profile))})</small></h2>")
        if run is None:
            body.append('<p class="note">A baseline file holds no timeline.</p>')
            continue
        timeline = render_timeline(
            run.analysis,
            start_ns=run.start_ns,
            end_ns=run.end_ns,
            opening=(start, start + length),
            charts=False,
            most_events=MOST_EVENTS // 2,
        )
        body.append(f'<iframe title="{title}" srcdoc="{html.escape(timeline)}"></iframe>')
    head = (
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<title>overlaptrace diff</title><link rel="icon" href="data:,"><style>{_STYLE}</style>'
    )
    script = f'<script type="module">{_ONE_SCALE}</script>'
    return "\n".join(['<!doctype html><html lang="en">', head, *body, script, "</html>\n"])
