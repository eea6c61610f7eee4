"""Everything in a page that is not an event: the verdict, the findings, names and notices."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from overlaptrace.analysis.library import library
from overlaptrace.analysis.places import stack_of
from overlaptrace.analysis.results import Analysis, Finding
from overlaptrace.predict import Gain, Outlook
from overlaptrace.render.outlook import gain_text, root_cause_texts, short_gain
from overlaptrace.render.stacks import place_text, stack_text
from overlaptrace.render.timeline.detail import Cut, Detail
from overlaptrace.render.timeline.opening import exposed_by_rank
from overlaptrace.render.timeline.phases import MOVING
from overlaptrace.render.timeline.tables import PageTables
from overlaptrace.render.verdict import deadlock_text, experiment_text, headline, last_call_text
from overlaptrace.trace import NONE, SYNC_KINDS, Trace
from overlaptrace.units import format_ranks, format_seconds

# With more ranks than this, only the leading rank and its busiest peer start unfolded.
_FEW_RANKS = 2
_MOST_LAST_CALLS = 16
_FINDING_FIELDS = (
    *("kind", "peer_site", "seconds", "count", "basis", "group", "follows", "example"),
    *("summary", "evidence", "remedy", "worst_rank", "start_ns", "end_ns"),
)
# These are about how the bytes moved, so the long wait before that is left out of the frame.
_ABOUT_MOVEMENT = ("blocking-test", "serialized-messages")


def outline(
    analysis: Analysis, outlook: Outlook, cut: Cut, detail: Detail, tables: PageTables, phases: pd.DataFrame
) -> dict[str, Any]:
    trace = analysis.trace
    lanes = trace.lanes[trace.lanes["rank"].isin(detail.ranks)]
    return {
        "verdict": headline(analysis),
        "about": _about(trace),
        "overlap": dataclasses.asdict(analysis.overlap),
        "root_causes": root_cause_texts(analysis),
        "run_seconds": analysis.run_seconds,
        "findings": [
            _finding(finding, analysis, tables)
            | _focus(finding, analysis, phases)
            | _gain(outlook.gain(number))
            for number, finding in enumerate(analysis.findings)
        ],
        "notices": [
            *_scope_notices(analysis, cut, detail),
            *_path_notices(outlook),
            *_unfinished_notices(analysis),
        ],
        "notes": list(filter(None, [*analysis.notes, outlook.note])),
        "extent": [cut.start_ns, cut.end_ns],
        "windows": np.stack([detail.windows.start, detail.windows.end], axis=1).tolist(),
        "lanes": lanes.reset_index(names="id").astype({"kind": str}).to_dict("records"),
        "sites": _sites(trace),
        "classes": [name for name, seconds in analysis.seconds().items() if seconds],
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


def _gain(gain: Gain | None) -> dict[str, Any]:
    return {"short_gain": gain and short_gain(gain), "gain": gain and gain_text(gain)}


def rank_outlines(analysis: Analysis, cut: Cut, detail: Detail, leader: int) -> list[dict[str, Any]]:
    ranks = analysis.trace.ranks[analysis.trace.ranks["rank"].isin(cut.ranks)]
    return (
        ranks[["rank", "host"]]
        .assign(
            ended=ranks["ended"].astype(str),
            exposed_ns=exposed_by_rank(analysis).reindex(ranks["rank"], fill_value=0).to_numpy(),
            detailed=ranks["rank"].isin(detail.ranks),
            unfolded=ranks["rank"].isin(_unfolded_ranks(analysis, cut, leader)),
        )
        .to_dict("records")
    )


def _unfolded_ranks(analysis: Analysis, cut: Cut, leader: int) -> list[int]:
    if len(cut.ranks) <= _FEW_RANKS:
        return cut.ranks.tolist()
    operations = analysis.trace.operations
    messages = operations[(operations["rank"] == leader) & (operations["partner"] != NONE)]
    messages = messages[messages["peer"].isin(cut.ranks) & (messages["peer"] != leader)]
    return [leader, *messages.groupby("peer")["bytes"].sum().nlargest(1).index]


def _finding(finding: Finding, analysis: Analysis, tables: PageTables) -> dict[str, Any]:
    rows = np.array(finding.operations, np.int64)
    ranks, places = analysis.trace.operations["rank"].to_numpy()[rows], tables.requests.place_of(rows)
    return {name: getattr(finding, name) for name in _FINDING_FIELDS} | {
        "site": place_text(finding),
        "stack": stack_text(finding.stack),
        "ranks": format_ranks(list(finding.ranks)),
        "requests": np.stack([ranks, places], axis=1)[places != NONE].tolist(),
    }


def _focus(finding: Finding, analysis: Analysis, phases: pd.DataFrame) -> dict[str, int]:
    """A narrower start_ns and end_ns for the worst instance, if there is one."""
    if finding.kind not in _ABOUT_MOVEMENT:
        return {}
    during = (phases["start_ns"] >= finding.start_ns) & (phases["end_ns"] <= finding.end_ns)
    moves = phases[during & (phases["phase"] == MOVING)]
    operations = analysis.trace.operations
    movers, named = operations.iloc[moves["operation"]], operations.iloc[list(finding.operations)]
    alike = movers["kind"].isin(named["kind"]) & (movers["rank"] == finding.worst_rank)
    moves = moves[alike.to_numpy()]
    return {"start_ns": moves["start_ns"].min(), "end_ns": moves["end_ns"].max()} if len(moves) else {}


def _about(trace: Trace) -> str:
    ranks = f"{len(trace.ranks):,} rank{'s' * (len(trace.ranks) != 1)}"
    return " · ".join(filter(None, (trace.command, ranks, library(trace).name, trace.imported_from)))


def _unfinished_notices(analysis: Analysis) -> list[str]:
    postmortem, notices = analysis.postmortem, list(analysis.trace.gaps)
    if postmortem.deadlock:
        notices.insert(0, f"Deadlock, each waiting for the next: {deadlock_text(postmortem.deadlock)}")
    last_calls = postmortem.last_calls[:_MOST_LAST_CALLS]
    return notices + [f"Rank {call.rank} {last_call_text(call)}." for call in last_calls]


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
        covered = f"The verdict and the charts cover {analysis.trace.selection or 'the whole trace'}."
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
