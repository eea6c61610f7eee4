"""A diff as one HTML page that opens offline: both timelines on one scale, then its tables."""

import html

from overlaptrace.diff.comparison import FASTER, SLOWER, UNCHANGED, Diff
from overlaptrace.diff.drawing import Drawing
from overlaptrace.diff.profile import Profile
from overlaptrace.diff.text import about, headline, tables
from overlaptrace.render.page import document, source, text
from overlaptrace.render.report_page import STYLES, bullets, card, heading, notice, table, title
from overlaptrace.units import counted

_VERDICTS = {SLOWER: "worse", FASTER: "better", UNCHANGED: "quiet"}


def _buttons(runs: list[Drawing], notes: int, is_part: bool) -> str:
    has_steps = all(len(run.summary.steps) for run in runs)
    names = {
        "show-step": "Typical step" if has_steps else "Opening view",
        "show-all": "Whole selection" if is_part else "Whole run" + "s" * (len(runs) > 1),
        "copy-link": "Copy link",
        "show-tables": "Tables" + f" and {counted(notes, 'note')}" * bool(notes) + " ↓",
    }
    buttons = "".join(f'<button id="{key}">{name}</button>' for key, name in names.items())
    return f'<nav{" hidden" * (not runs)}><output id="status" aria-live="polite"></output>{buttons}</nav>'


def _side(side: str, name: str, profile: Profile, run: Drawing | None) -> str:
    origin = run and run.summary.trace.imported_from
    facts = about(profile) + f", imported from {origin}" * bool(origin)
    label = f'<h2>{side}</h2><p><b>{text(name)}</b> <span class="quiet">{text(facts)}</span></p>'
    if run is None:
        label += "<p>A baseline file holds no timeline.</p>"
        return f'<section class="side"><header>{label}</header></section>'
    if profile.runs > 1:
        label += "<p>The run with the median exposed time</p>"
    expand = '<button aria-expanded="false" title="With its findings, search and filters">Expand</button>'
    frame = f'<iframe title="{side}" srcdoc="{html.escape(run.page)}"></iframe>'
    return f'<section class="side"><header>{label}{expand}</header>{frame}</section>'


def _notes(runs: tuple[Drawing | None, Drawing | None]) -> list[str]:
    """What each trace cannot show. A note that holds for only one carries its side."""
    before, after = (run.summary.notes if run else () for run in runs)
    own = {"Before": before, "After": after}
    shared = [note for note in before if note in after]
    return shared + [f"{side}: {note}" for side in own for note in own[side] if note not in shared]


def page(diff: Diff, names: tuple[str, str], runs: tuple[Drawing | None, Drawing | None]) -> str:
    """`runs` are the ones to draw; None for a side that is only a baseline file."""
    notes = _notes(runs)
    buttons = _buttons(
        [run for run in runs if run], len(diff.warnings) + len(notes), bool(diff.after.selection)
    )
    body = [
        f'<div id="screen"><header>{heading("diff", [headline(diff)])}{buttons}</header>',
        *map(_side, ("Before", "After"), names, (diff.before, diff.after), runs),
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
