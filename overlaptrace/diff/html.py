"""A diff as one HTML page that opens offline: both timelines on one scale, then its tables."""

import html

from overlaptrace.diff.comparison import FASTER, SLOWER, UNCHANGED, Diff
from overlaptrace.diff.excerpt import Excerpt
from overlaptrace.diff.profile import Profile
from overlaptrace.diff.text import about, headline, tables
from overlaptrace.render.page import document, source, text
from overlaptrace.render.report_page import STYLES, bullets, card, heading, notice, table, title
from overlaptrace.render.timeline import opening_window, render_timeline
from overlaptrace.render.timeline.page import MOST_EVENTS
from overlaptrace.units import counted

_VERDICTS = {SLOWER: "worse", FASTER: "better", UNCHANGED: "quiet"}


def _opening(run: Excerpt) -> tuple[int, int]:
    analysis, first, last = run
    return opening_window(analysis, within=None if first is None or last is None else (first, last))


def _buttons(runs: list[Excerpt], notes: int) -> str:
    has_steps = all(len(run.analysis.steps) for run in runs)
    names = {
        "show-step": "Typical step" if has_steps else "Opening view",
        "show-all": "Whole run" + "s" * (len(runs) > 1),
        "copy-link": "Copy link",
        "show-tables": "Tables" + f" and {counted(notes, 'note')}" * bool(notes) + " ↓",
    }
    buttons = "".join(f'<button id="{key}">{name}</button>' for key, name in names.items())
    return f'<nav{" hidden" * (not runs)}><output id="status" aria-live="polite"></output>{buttons}</nav>'


def _side(side: str, name: str, profile: Profile, run: Excerpt | None, opening: tuple[int, int]) -> str:
    origin = run and run.analysis.trace.imported_from
    facts = about(profile) + f", imported from {origin}" * bool(origin)
    label = f'<h2>{side}</h2><p><b>{text(name)}</b> <span class="quiet">{text(facts)}</span></p>'
    if run is None:
        label += "<p>A baseline file holds no timeline.</p>"
        return f'<section class="side"><header>{label}</header></section>'
    if profile.runs > 1:
        label += "<p>The run with the median exposed time</p>"
    timeline = render_timeline(
        run.analysis,
        start_ns=run.start_ns,
        end_ns=run.end_ns,
        opening=opening,
        charts=False,
        most_events=MOST_EVENTS // 2,
    )
    expand = '<button aria-expanded="false" title="With its findings, search and filters">Expand</button>'
    frame = f'<iframe title="{side}" srcdoc="{html.escape(timeline)}"></iframe>'
    return f'<section class="side"><header>{label}{expand}</header>{frame}</section>'


def _notes(runs: tuple[Excerpt | None, Excerpt | None]) -> list[str]:
    """What each trace cannot show. A note that holds for only one carries its side."""
    before, after = (run.analysis.notes if run else () for run in runs)
    own = {"Before": before, "After": after}
    shared = [note for note in before if note in after]
    return shared + [f"{side}: {note}" for side in own for note in own[side] if note not in shared]


def page(diff: Diff, names: tuple[str, str], runs: tuple[Excerpt | None, Excerpt | None]) -> str:
    """`runs` are the ones to draw; None for a side that is only a baseline file."""
    windows = [_opening(run) if run else (0, 0) for run in runs]
    length = max(end - start for start, end in windows)
    openings = [(start, start + length) for start, _ in windows]
    notes = _notes(runs)
    buttons = _buttons([run for run in runs if run], len(diff.warnings) + len(notes))
    body = [
        f'<div id="screen"><header>{heading("diff", [headline(diff)])}{buttons}</header>',
        *map(_side, ("Before", "After"), names, (diff.before, diff.after), runs, openings),
        '</div><article id="tables">',
        notice(diff.warnings),
        card("About the traces", bullets(notes)) * bool(notes),
        card("Changes of structure", bullets(diff.structure)) * bool(diff.structure),
        card("", table(*tables(diff), verdicts=_VERDICTS)),
        "</article>",
        f'<template id="lanes-only"><style>{source("diff/lanes-only.css")}</style></template>',
    ]
    styles = [STYLES, "diff/page.css"]
    return document(title("diff", headline(diff)), body, styles=styles, script="diff/main.js")
