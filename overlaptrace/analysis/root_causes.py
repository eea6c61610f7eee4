"""Charges waiting to the work that began it, through the ranks that only passed it on.

A wait is judged over the stretch since its rank and the late one were last in step. As far as the late rank
had itself been waiting in that stretch, the cost passes on to those waits. The rest goes to the lines before
which it spent more time than the rank that waited. docs/metrics.md has an example.
"""

import numpy as np
import pandas as pd

from overlaptrace import native
from overlaptrace.analysis import kernel_waits
from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.places import Places
from overlaptrace.analysis.thresholds import MOST_OF_A_CAUSE, SMALLEST_ROOT_CAUSE
from overlaptrace.arrays import is_ordered
from overlaptrace.arrays.columns import Columns
from overlaptrace.arrays.sums import Sums, Tally, add_up
from overlaptrace.trace import NONE
from overlaptrace.trace.window import FOREVER


def _during_long_waits(evidence: Evidence, pieces: Columns) -> Sums:
    """The ranks' own time by place, from when one began a wait that outlasts the window and its margin.

    The window in which that wait ends knows who was late, but not what that rank did here.
    """
    own, window, axis = evidence.lifetimes, evidence.window, evidence.activity.axis
    complete_ns = evidence.operations.complete_ns
    rows = np.flatnonzero((complete_ns > window.horizon_ns) & (evidence.exposure.late_ns >= 1))
    since_ns = (complete_ns[rows] - (own.complete[rows] - own.last_call[rows])).min(initial=FOREVER)
    at = np.arange(len(pieces["end"]) if since_ns < window.end_ns else 0)
    rank, end = axis.rank_of(pieces["end"][at]), pieces["end"][at]
    first, last = (axis.at(rank, edge) for edge in (max(since_ns, window.start_ns), window.end_ns))
    gap = evidence.counted.within(np.maximum(np.r_[0, end][:-1], first), pieces["start"][at])
    inside = np.minimum(end, last) - np.maximum(pieces["waited"][at], first)
    return Sums.by({"place": pieces["place"][at], "rank": rank}, ns=gap + inside.clip(0))


def _of_busy_peers(evidence: Evidence) -> Tally:
    """A peer that held a rank up by staying outside MPI passed nothing on: it was at work."""
    stalls, axis = evidence.stalls, evidence.activity.axis
    ns = evidence.exposure.stalled_ns[stalls.rows] * evidence.owned[stalls.rows]
    back = (
        stalls.until
        + axis.origin_of(stalls.busy_rank)
        - axis.origin_of(evidence.operations.rank[stalls.rows])
    )
    call = evidence.activity.call_at(back + 1)
    keys = {"place": evidence.place_of(call), "rank": stalls.busy_rank}
    return {"root causes": Sums.by(keys, ns > 0, ns=ns), "waited": Sums.total(ns=ns)}


def tally(evidence: Evidence) -> Tally:
    trace, own, axis, pieces = (
        evidence.trace,
        evidence.lifetimes,
        evidence.activity.axis,
        evidence.exposure.pieces,
    )
    waited = (evidence.exposure.late_ns >= 1) & (own.awaited != NONE)
    ranks = max(
        len(trace.hosts), int(trace.ranks["rank"].max()) + 1, int(evidence.operations.peer.max(initial=0)) + 1
    )
    sizes = {"ranks": ranks, "communicators": len(trace.communicators)}
    met = evidence.run("last_meetings", waited=waited, **sizes)["met"]

    rows = np.flatnonzero(waited)
    if not is_ordered(end := own.peer_post[rows]):
        rows, end = rows[order := np.argsort(end, kind="stable")], end[order]
    late, rank = own.awaited[rows], evidence.operations.rank[rows]
    origin = axis.at(ranks_of := trace.arrays.ranks.rank, trace.ranks["start_ns"])
    waits = {
        "rank": rank,
        "end": end,
        "length": evidence.exposure.late_ns[rows],
        "met": met[rows],
        "origin": origin[np.searchsorted(ranks_of, np.arange(ranks)).clip(max=len(origin) - 1)][rank],
        "shift": axis.origin_of(late_rank := evidence.operations.rank[late]) - axis.origin_of(rank),
        "resumed": (~evidence.activity.recorded).last_end(evidence.activity.call_start[own.ready_call[late]]),
        "late_rank": late_rank,
        "late_place": evidence.place_of(own.ready_call[late]),
        "owned": evidence.owned[rows],
    }
    charges = native.run(
        "charge_waits",
        waits=waits,
        latest_first=np.argsort(axis.origin_of(rank) - end),
        pieces=(pieces := pieces | {"place": evidence.place_of(pieces["call"])}),
        places=len(evidence.places.labels),
        ranks=ranks,
    )["charges"]
    in_calls = {
        "root causes": Sums.by({name: charges[name] for name in ("place", "rank")}, ns=charges["ns"]),
        "waited": Sums.total(ns=waits["length"][waits["owned"]]),
        "during long waits": _during_long_waits(evidence, pieces),
    }
    return add_up([in_calls, _of_busy_peers(evidence), kernel_waits.charges(evidence)])


def root_causes(places: Places, tables: Tally) -> pd.DataFrame:
    """Summary.root_causes. Waiting that leads out of its window is taken to have the causes of the rest."""
    charges = tables["root causes"].over("place", "rank").frame()
    is_unseen, seen = charges["place"] == NONE, tables["during long waits"].over("place", "rank").frame()
    unseen_ns = seen["rank"].map(charges[is_unseen].set_index("rank")["ns"]).fillna(0)
    seen["ns"] = unseen_ns * seen["ns"] / seen.groupby("rank")["ns"].transform("sum").clip(lower=1)
    charges = pd.concat([charges[~is_unseen], seen[seen["ns"] > 0]])
    charges["ns"] *= tables["waited"].totals()["ns"] / max(charges["ns"].sum(), 1)
    charges["site"] = [places.leading(place) for place in charges["place"].tolist()]
    records = []
    for site, rows in charges.groupby("site"):
        if (ns := rows["ns"].sum()) >= SMALLEST_ROOT_CAUSE * charges["ns"].sum():
            by_rank = rows.groupby("rank")["ns"].sum().sort_values(ascending=False, kind="stable")
            fewest = by_rank.index[: np.searchsorted(by_rank.cumsum(), MOST_OF_A_CAUSE * ns) + 1]
            records.append((site, tuple(sorted(fewest.tolist())), ns * 1e-9))
    table = pd.DataFrame(records, columns=["site", "ranks", "seconds"])
    return table.sort_values("seconds", ascending=False, kind="stable", ignore_index=True)
