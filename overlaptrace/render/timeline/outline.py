"""Everything in a page that is not an event: the verdict, the findings, names and notices."""

from typing import Any

import numpy as np
import pandas as pd

from overlaptrace.analysis.holds import AS_WRITTEN
from overlaptrace.analysis.in_full import Analysis
from overlaptrace.analysis.library import library
from overlaptrace.analysis.places import stack_of
from overlaptrace.analysis.results import Experiment, Overlap, Summary
from overlaptrace.figures.style import colour_of_cause
from overlaptrace.predict import Outlook
from overlaptrace.render.outlook import root_cause_texts
from overlaptrace.render.report_findings import closing_texts
from overlaptrace.render.stacks import stack_text
from overlaptrace.render.timeline.detail import Cut, Detail
from overlaptrace.render.timeline.ending import last_calls, stopped_ranks
from overlaptrace.render.timeline.findings import finding_outline
from overlaptrace.render.timeline.opening import exposed_by_rank
from overlaptrace.render.timeline.strip import STRIP_NAMES
from overlaptrace.render.timeline.tables import PageTables
from overlaptrace.render.verdict import (
    compute_name,
    deadlock_text,
    experiment_text,
    headline,
    hidden_text,
    last_call_sentences,
)
from overlaptrace.trace import NONE, SYNC_KINDS, Trace
from overlaptrace.units import format_ranks, format_seconds

# With more ranks than this, only the leading rank and its busiest peer start unfolded.
_FEW_RANKS = 2
_MOST_GAPS, _MOST_LAST_CALLS = 3, 16


def outline(
    analysis: Analysis, outlook: Outlook, cut: Cut, detail: Detail, tables: PageTables, phases: pd.DataFrame
) -> dict[str, Any]:
    trace = analysis.trace
    lanes = trace.lanes[trace.lanes["rank"].isin(detail.ranks)]
    return {
        "verdict": headline(analysis),
        "about": _about(trace),
        "meters": _meters(analysis),
        # Beside a crash, the cause of some waiting would be read as the cause of the crash.
        "root_causes": [] if analysis.postmortem.last_calls else root_cause_texts(analysis),
        "findings": [
            finding_outline(finding, outlook.gain(number), analysis, tables, phases)
            for number, finding in enumerate(analysis.findings)
        ],
        "closing": list(closing_texts(analysis)),
        "notices": [
            *_unfinished_notices(analysis),
            *({"text": text} for text in (*_scope_notices(analysis, cut, detail), *_path_notices(outlook))),
        ],
        "notes": list(filter(None, [*analysis.notes, outlook.note])),
        "extent": [cut.start_ns, cut.end_ns],
        "windows": np.stack([detail.windows.start, detail.windows.end], axis=1).tolist(),
        "lanes": lanes.reset_index(names="id").astype({"kind": str}).to_dict("records"),
        "sites": _sites(trace),
        "names": STRIP_NAMES | {"compute": compute_name(analysis), "left_out": _left_out_name(trace)},
        "path_colours": [colour_of_cause(cause) for cause in tables.labels["path"]["cause"]],
        "whole_name": trace.selection or "the whole run",
        "has_time": bool(analysis.run_seconds),
        "has_steps": bool(len(analysis.steps)),
        "has_holds": bool(len(trace.holds)),
        "communicators": [
            {"name": name, "size": 0 if members is None else len(members)}
            for name, members in zip(trace.communicators["name"], trace.communicators["members"], strict=True)
        ],
        "columns": tables.column_names(),
        "labels": tables.labels,
        "sync_kinds": SYNC_KINDS,
    }


def _sites(trace: Trace) -> list[dict[str, Any]]:
    """Each goes by the user's own frame, if it has one."""
    stacks = (stack_of(trace, site) for site in range(len(trace.sites)))
    return [
        {name: getattr(stack[max(own, 0)], name) for name in ("label", "file", "line", "function")}
        | {"stack": stack_text(stack)}
        for stack, own in zip(stacks, trace.sites["user_frame"].tolist(), strict=True)
    ]


def _left_out_name(trace: Trace) -> str:
    if not trace.selection.startswith(AS_WRITTEN):
        return "not selected"
    return "held steps" if trace.selection == AS_WRITTEN else "held or not selected"


def _meters(summary: Summary) -> list[dict[str, Any]]:
    """`low` is sure and `high` is possible. Where nothing is known, they span the whole."""
    overlap = summary.overlap
    if overlap.apparent is None:
        return []

    def hidden(name: str, own: Overlap | Experiment, note: str | None) -> dict[str, Any]:
        bounds = {"low": own.hidden_low or 0, "high": 1 if own.hidden_high is None else own.hidden_high}
        return {"name": name, "colour": "hidden", **bounds, "text": hidden_text(own), "note": note}

    apparent = {"low": overlap.apparent, "high": overlap.apparent, "text": f"{overlap.apparent:.0%}"}
    return [
        {"name": "Apparent overlap", "colour": "local", **apparent, "note": "as a plain timeline has it"},
        hidden("Really hidden", overlap, overlap.basis),
        *([hidden("By experiment", summary.measured, "measured")] if summary.measured else []),
    ]


def rank_outlines(analysis: Analysis, cut: Cut, detail: Detail, leader: int) -> list[dict[str, Any]]:
    ranks = analysis.trace.ranks[analysis.trace.ranks["rank"].isin(cut.ranks)]
    last = last_calls(analysis, cut.end_ns)
    return (
        ranks[["rank", "host"]]
        .assign(
            ended=ranks["ended"].astype(str).mask(ranks["running"], "running"),
            last_call=[last.get(rank) for rank in ranks["rank"].tolist()],
            exposed_ns=exposed_by_rank(analysis).reindex(ranks["rank"], fill_value=0).to_numpy(),
            detailed=ranks["rank"].isin(detail.ranks),
            unfolded=ranks["rank"].isin(_unfolded_ranks(analysis, cut, leader)),
        )
        .to_dict("records")
    )


def _unfolded_ranks(analysis: Analysis, cut: Cut, leader: int) -> list[int]:
    if len(cut.ranks) <= _FEW_RANKS:
        return cut.ranks.tolist()
    if stopped := stopped_ranks(analysis, pd.Index(cut.ranks)):
        return stopped
    operations = analysis.trace.operations
    messages = operations[(operations["rank"] == leader) & (operations["partner"] != NONE)]
    messages = messages[messages["peer"].isin(cut.ranks) & (messages["peer"] != leader)]
    return [leader, *messages.groupby("peer")["bytes"].sum().nlargest(1).index]


def _about(trace: Trace) -> str:
    ranks = f"{len(trace.ranks):,} rank{'s' * (len(trace.ranks) != 1)}"
    return " · ".join(filter(None, (trace.command, ranks, library(trace).name, trace.imported_from)))


def _unfinished_notices(analysis: Analysis) -> list[dict[str, Any]]:
    """One about a last call has the first `rank` of which it holds."""
    postmortem, ranks, texts = analysis.postmortem, analysis.trace.ranks, list(analysis.trace.gaps)
    if postmortem.deadlock:
        texts.insert(0, f"Deadlock, each waiting for the next: {deadlock_text(postmortem.deadlock)}")
    elif len(postmortem.last_calls) > 1 and not ((ranks["ended"] == "aborted") | ranks["running"]).any():
        texts.append("The trace does not say which rank failed; the launcher's output may.")
    texts += ["The figures cover only what was recorded."] * bool(texts)
    said = list(last_call_sentences(analysis).items())
    notices: list[dict[str, Any]] = [{"text": " ".join(texts[:_MOST_GAPS])}] * bool(texts)
    notices += [{"text": text, "rank": own[0]} for text, own in said[:_MOST_LAST_CALLS]]
    notices += [{"text": "See `overlaptrace report --all` for the other ranks."}] * (
        len(said) > _MOST_LAST_CALLS
    )
    return notices + [{"text": text} for text in texts[_MOST_GAPS:]]


def _scope_notices(analysis: Analysis, cut: Cut, detail: Detail) -> list[str]:
    notices, limits = [], []
    if analysis.experiment:
        notices.append(f"Experiment: {experiment_text(analysis.experiment).removesuffix('.')}.")
    if len(cut.ranks) < len(analysis.trace.ranks):
        limits.append(format_ranks(cut.ranks.tolist()))
    if not cut.is_all_the_time:
        start, end, length = (format_seconds(ns / 1e9) for ns in (*cut.span, cut.end_ns - cut.start_ns))
        limits.append(f"{start} to {end}" if start != end else f"{length} from {start}")
    if limits or analysis.trace.selection:
        covered = f"The verdict and the other views cover {analysis.trace.selection or 'the whole trace'}."
        notices.append(f"The lanes are cut to {', '.join(limits)}. " * bool(limits) + covered)
    if not detail.whole:
        share = detail.windows.total / (cut.end_ns - cut.start_ns)
        percent = f"{share:.1%}" if share >= 0.001 else "under 0.1%"
        on_ranks = (
            "" if len(detail.ranks) == len(cut.ranks) else f", on {format_ranks(detail.ranks.tolist())}"
        )
        notices.append(
            "This trace is too large to embed. The page holds a summary of all of it, and full detail round "
            f"a typical step and the findings ({percent} of the time{on_ranks}, underlined in the overview). "
            "For another part, run overlaptrace view with --from and --to, or --steps."
        )
    return notices


def _path_notices(outlook: Outlook) -> list[str]:
    if not outlook.critical_path or not (sample := outlook.critical_path.sample):
        return []
    return [f"The critical path is drawn only where it is known, from {sample}."]
