"""A diff as text, Markdown and JSON, and the wording that its HTML page shares."""

import dataclasses
from typing import Any

from overlaptrace.diff.comparison import UNCHANGED, Diff, Row
from overlaptrace.diff.profile import Profile
from overlaptrace.render.markdown import escaped, table
from overlaptrace.uncertainty import CONFIDENCE
from overlaptrace.units import counted, format_seconds, printable

SCHEMA_VERSION = 1
# Rows that did not change, in each table. All that did are shown.
MOST_UNCHANGED_ROWS = 8
_TITLES = {
    "totals": "Time a rank",
    "steps": "Time a step",
    "findings": "By finding",
    "lines": "By posting line",
    "regions": "By region",
    "collectives": "By collective, a call",
}


def _signed(seconds: float) -> str:
    return "+" * (seconds >= 1e-9) + format_seconds(seconds)


def _change(row: Row) -> tuple[str, str]:
    if row.change is None:
        return "", ""
    share = f" ({row.change.estimate / row.before:+.0%})" if row.before and row.after else ""
    return _signed(row.change.estimate) + share, f"{_signed(row.change.low)} to {_signed(row.change.high)}"


def _from_to(row: Row) -> str:
    return f"from {format_seconds(row.before or 0)} to {format_seconds(row.after or 0)}"


def _share(row: Row) -> float:
    return (row.after or 0) / row.before - 1 if row.before else 0.0


def _step_change(step: Row) -> str:
    """Of a step that is slower or faster."""
    return f"step is {abs(_share(step)):.0%} {step.verdict}, {_from_to(step)}"


def headline(diff: Diff) -> str:
    selection = diff.after.selection
    return _conclusion(diff) + f" Both sides are of {selection}." * bool(selection)


def _conclusion(diff: Diff) -> str:
    exposed, run, step = diff.total("exposed"), diff.total("run"), diff.step
    if diff.verdict == UNCHANGED:
        of_step = f", and a step by {_change(step)[1]}" if step else ""
        return f"No detectable change. The exposed time a rank may differ by {_change(exposed)[1]}{of_step}."
    if step and step.verdict != UNCHANGED:
        if exposed.verdict == UNCHANGED:
            whole = "The selected time" if diff.after.selection else "The whole run"
            return (
                f"{step.verdict.capitalize()}: a {_step_change(step)}. "
                f"{whole} went {_from_to(run)} ({_share(run):+.0%})."
            )
        word, joint = (
            (step.verdict.capitalize(), "and") if step.verdict == exposed.verdict else ("Mixed", "but")
        )
        return (
            f"{word}: exposed communication went {_from_to(exposed)} a rank, {joint} a {_step_change(step)}."
        )
    if exposed.verdict == UNCHANGED:
        changed = [
            f"{row.name}: {row.verdict}"
            for rows in diff.tables.values()
            for row in rows
            if row.verdict != UNCHANGED
        ]
        more = f"; and {len(changed) - 3} more" * (len(changed) > 3)
        what = "; ".join(changed[:3]) + more if changed else "the behaviour differs"
        return f"Changed, though the total exposed time is within the noise: {what}."
    return f"{exposed.verdict.capitalize()}: exposed communication went {_from_to(exposed)} a rank."


def about(profile: Profile) -> str:
    setup = profile.setup
    parts = [
        f"{profile.runs} run{'s' * (profile.runs != 1)}",
        setup.program,
        counted(setup.ranks, "rank"),
        f"{profile.step.count:,.0f} step{'s' * (profile.step.count != 1)}" if profile.step else "",
        setup.mpi,
    ]
    if profile.hidden_low is not None and profile.hidden_high is not None:
        bounds = dict.fromkeys(f"{share * 100:.0f}" for share in (profile.hidden_low, profile.hidden_high))
        parts.append(f"hidden {'-'.join(bounds)}%")
    return ", ".join(filter(None, parts))


def tables(diff: Diff) -> list[list[list[str]]]:
    """The cells of each table, header first, with the verdict in the last column."""
    result = []
    for key, rows in diff.tables.items():
        left_out = [row for row in rows if row.verdict == UNCHANGED][MOST_UNCHANGED_ROWS:]
        cells = [[_TITLES[key], "before", "after", "change", f"{CONFIDENCE:.0%} interval", "verdict"]]
        for row in rows:
            if row not in left_out:
                name = row.name + (f" (was {row.was})" if row.was else "")
                times = (
                    "-" if not seconds else format_seconds(seconds) for seconds in (row.before, row.after)
                )
                cells.append([name, *times, *_change(row), row.verdict])
        if left_out:
            cells.append([f"({len(left_out)} more)", "", "", "", "", UNCHANGED])
        if rows:
            result.append(cells)
    return result


def _preamble(diff: Diff, names: tuple[str, str]) -> list[str]:
    return [
        f"Before: {names[0]} ({about(diff.before)})",
        f"After: {names[1]} ({about(diff.after)})",
        *diff.structure,
    ]


def text(diff: Diff, names: tuple[str, str]) -> str:
    lines = [headline(diff), *_preamble(diff, names)]
    for rows in tables(diff):
        rows = [list(map(printable, row)) for row in rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines.append("")
        for name, *figures, verdict in rows:
            aligned = (figure.rjust(width) for figure, width in zip(figures, widths[1:], strict=False))
            lines.append("  ".join([name.ljust(widths[0]), *aligned, verdict]))
    lines += [""] * bool(diff.warnings) + [f"Note: {warning}" for warning in diff.warnings]
    return "\n".join(map(printable, lines))


def markdown(diff: Diff, names: tuple[str, str]) -> str:
    parts = [
        f"### {escaped(headline(diff))}",
        "\n".join(f"- {escaped(line)}" for line in _preamble(diff, names)),
    ]
    parts += [table([list(map(escaped, row)) for row in rows]) for rows in tables(diff)]
    return "\n\n".join([*parts, *(f"Note: {escaped(warning)}" for warning in diff.warnings)]) + "\n"


def as_json(diff: Diff, names: tuple[str, str]) -> dict[str, Any]:
    def side(name: str, profile: Profile) -> dict[str, Any]:
        hidden = {"hidden_low": profile.hidden_low, "hidden_high": profile.hidden_high}
        steps = profile.step.count if profile.step else None
        return {
            "name": name,
            "runs": profile.runs,
            "steps": steps,
            **dataclasses.asdict(profile.setup),
            **hidden,
        }

    def record(row: Row) -> dict[str, Any]:
        change = (row.change.estimate, row.change.low, row.change.high) if row.change else (None,) * 3
        return {
            "name": row.name,
            "was": row.was,
            "before_seconds": row.before,
            "after_seconds": row.after,
            **dict(zip(("change_seconds", "change_low_seconds", "change_high_seconds"), change, strict=True)),
            "verdict": row.verdict,
        }

    return {
        "schema": SCHEMA_VERSION,
        "verdict": diff.verdict,
        "headline": headline(diff),
        "selection": str(diff.after.selection) if diff.after.selection else None,
        "confidence": CONFIDENCE,
        "before": side(names[0], diff.before),
        "after": side(names[1], diff.after),
        "structure": diff.structure,
        **{key: list(map(record, rows)) for key, rows in diff.tables.items()},
        "warnings": diff.warnings,
    }
