"""Where the ranks of a job that did not finish were last seen. A trace does not say which one failed."""

from dataclasses import replace
from typing import Any

import pandas as pd

from overlaptrace.analysis.in_full import Analysis
from overlaptrace.analysis.results import LastCall, Summary
from overlaptrace.render.verdict import last_call_sentences, last_call_text

# The page opens on so many of them.
_MOST_RANKS = 3


def stopped_ranks(summary: Summary, ranks: pd.Index) -> list[int]:
    """The first few of `ranks` in the report's order: one of each sentence, before a second of any."""
    said = [[rank for rank in own if rank in ranks] for own in last_call_sentences(summary).values()]
    in_turn = (own[turn] for turn in range(_MOST_RANKS) for own in said if turn < len(own))
    return list(dict.fromkeys(in_turn))[:_MOST_RANKS]


def _last_rows(analysis: Analysis) -> pd.DataFrame:
    """By rank, of those with a last call: the latest that never returned, or else the latest."""
    calls = analysis.trace.calls
    calls = calls[calls["rank"].isin([call.rank for call in analysis.postmortem.last_calls])]
    return calls.sort_values(["open", "end_ns"]).drop_duplicates("rank", keep="last").set_index("rank")


def _label(call: LastCall) -> str:
    """Short enough to stand beside the call."""
    return last_call_text(replace(call, memory=None, awaits="")).removeprefix("was ")


def last_calls(analysis: Analysis, end_ns: int) -> dict[int, dict[str, Any]]:
    """By rank: start_ns, end_ns, function and text. Only those that began by `end_ns`."""
    if not analysis.postmortem.last_calls:
        return {}
    last = _last_rows(analysis)
    rows = last.loc[last["start_ns"] <= end_ns, ["start_ns", "end_ns", "function"]].to_dict("index")
    return {
        call.rank: rows[call.rank] | {"text": _label(call)}
        for call in analysis.postmortem.last_calls
        if call.rank in rows and rows[call.rank]["function"] == call.function
    }


def ending_window(analysis: Analysis, ranks: list[int], within: tuple[int, int]) -> tuple[int, int] | None:
    """From some time before these ranks' last calls to the end."""
    rows = _last_rows(analysis).reindex(ranks).dropna(subset="start_ns")
    if rows.empty or (first := int(rows["start_ns"].min())) >= within[1]:
        return None
    step_ns = int(1e9 * ((analysis.typical_step or {}).get("seconds") or 0))
    return max(first - max(2 * (within[1] - first), 2 * step_ns), within[0]), within[1]
