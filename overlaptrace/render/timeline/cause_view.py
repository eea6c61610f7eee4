"""Each root cause of waiting, with the ranks that waited for it, those that waited for them, and so on."""

from typing import Any

import numpy as np
import pandas as pd

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.kernel_waits import kernel_waits
from overlaptrace.analysis.places import Places
from overlaptrace.analysis.results import Summary
from overlaptrace.arrays.columns import Columns, concatenate, select
from overlaptrace.arrays.sums import Sums, Tally
from overlaptrace.render.outlook import root_cause_texts
from overlaptrace.trace import NONE
from overlaptrace.units import format_ranks

_MOST_CAUSES, _MOST_LINKS = 8, 5
# In collectives any rank can wait for any other, so a window keeps only its longest waiting.
_MOST_PAIRS = 1 << 16
# A rank is a link of a chain if this share of its waiting was for the link before.
_MOSTLY = 0.5
# A link that waited this many times the cause's whole cost is mostly that of another cause.
_LONGEST_LINK = 2


def _in_calls(evidence: Evidence) -> Columns:
    """A row for each wait: its rank, the late one, its place, its cost and when it was."""
    own, late_ns, rank = evidence.lifetimes, evidence.exposure.late_ns, evidence.operations.rank
    rows = np.flatnonzero((late_ns >= 1) & (own.awaited != NONE) & evidence.owned)
    call = evidence.last_call_of(rows)
    start_ns, end_ns = (evidence.calls[edge][call] for edge in ("start_ns", "end_ns"))
    return {
        "rank": rank[rows],
        "late": rank[own.awaited[rows]],
        "place": evidence.place_of(call),
        "ns": late_ns[rows],
        # A loop of polls waits in many calls, of which this is the last.
        "start_ns": np.minimum(start_ns, end_ns - late_ns[rows].astype(np.int64)),
        "end_ns": end_ns,
    }


def _in_kernels(evidence: Evidence) -> Columns:
    own = evidence.derived(kernel_waits)
    rank, last, site, start_ns, end_ns = (
        evidence.arrays.device_work[name] for name in ("rank", "last_arrival", "site", "start_ns", "end_ns")
    )
    rows = own.rows[waited := (own.waiting_ns >= 1) & evidence.window.holds(end_ns[own.rows])]
    return {
        "rank": rank[rows],
        "late": rank[last[rows]],
        "place": evidence.places.of_site[site[rows]],
        "ns": own.waiting_ns[waited],
        "start_ns": start_ns[rows],
        "end_ns": end_ns[rows],
    }


def tally(evidence: Evidence) -> Tally:
    waits = concatenate([_in_calls(evidence), _in_kernels(evidence)])
    pairs = Sums.by({name: waits[name] for name in ("rank", "late", "place")}, ns=waits["ns"])
    longest = pd.Series(waits["ns"]).groupby(waits["late"]).idxmax().to_numpy(np.intp)
    return {
        "waiting by pair": pairs.where(np.sort(np.argsort(-pairs["ns"], kind="stable")[:_MOST_PAIRS])),
        "longest waits": select(waits, longest),
    }


def _chain(
    pairs: pd.DataFrame, ranks: tuple[int, ...], cost_ns: float, places: Places
) -> list[dict[str, Any]]:
    """A link's time is all its waiting for the link before, whatever began that."""
    links: list[dict[str, Any]] = []
    in_all, awaited, seen = pairs.groupby("rank")["ns"].sum(), list(ranks), set(ranks)
    while True:
        waits = pairs[pairs["late"].isin(awaited)]
        share = (by_rank := waits.groupby("rank")["ns"].sum()) / in_all[by_rank.index]
        waiters = [rank for rank in share.index[share >= _MOSTLY].tolist() if rank not in seen]
        if not links and not waiters:  # they take turns to be late, or others are later still
            waiters = by_rank.index.tolist()
        waits = waits[waits["rank"].isin(waiters)]
        if not waiters or waits["ns"].sum() > _LONGEST_LINK * cost_ns:
            return links
        seen |= set(waiters)
        if len(links) == _MOST_LINKS:
            links[-1]["goes_on"] = True
            return links
        by_place = waits.groupby("place")["ns"].sum()
        links.append(
            {
                "ranks": format_ranks(waiters),
                "awaited": format_ranks(awaited),
                "ns": by_place.sum(),
                "site": places.leading(int(by_place.idxmax())),
                "is_only_site": len(by_place) == 1,
            }
        )
        awaited = waiters


def cause_view(summary: Summary, places: Places, tables: Tally) -> list[dict[str, Any]]:
    pairs, longest = tables["waiting by pair"].frame(), pd.DataFrame(tables["longest waits"])
    causes = zip(summary.root_causes.itertuples(), root_cause_texts(summary, everything=True), strict=True)
    return [
        {
            "text": text,
            "site": cause.site,
            "ranks": format_ranks(list(cause.ranks)),
            "share": cause.seconds / summary.root_causes["seconds"].sum(),
            "chain": _chain(pairs, cause.ranks, cause.seconds * 1e9, places),
            "longest": next(
                iter(longest[longest["late"].isin(cause.ranks)].nlargest(1, "ns").to_dict("records")), None
            ),
        }
        for cause, text in list(causes)[:_MOST_CAUSES]
    ]
