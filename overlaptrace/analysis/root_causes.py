"""Charges waiting to the work that began it, through the ranks that only passed it on.

A wait is judged over the stretch since its rank and the late one were last in step. As far as the late rank
had itself been waiting in that stretch, the cost passes on to those waits. The rest goes to the lines before
which it spent more time than the rank that waited. docs/metrics.md has an example.
"""

import numpy as np
import pandas as pd

from overlaptrace import native
from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.places import Places
from overlaptrace.analysis.thresholds import MOST_OF_A_CAUSE, SMALLEST_ROOT_CAUSE
from overlaptrace.arrays import is_ordered
from overlaptrace.arrays.sums import Sums, Tally
from overlaptrace.trace import NONE


def tally(evidence: Evidence) -> Tally:
    trace, own, axis, pieces = (
        evidence.trace,
        evidence.lifetimes,
        evidence.activity.axis,
        evidence.exposure.pieces,
    )
    waited = (evidence.exposure.late_ns >= 1) & (own.awaited != NONE)
    ranks = max(
        len(trace.hosts), int(trace.ranks["rank"].max()) + 1, int(evidence.column("peer").max(initial=0)) + 1
    )
    sizes = {"calls": len(trace.calls), "ranks": ranks, "communicators": len(trace.communicators)}
    met = native.run("last_meetings", operations=trace.operations, lifetimes=own, waited=waited, **sizes)[
        "met"
    ]

    rows = np.flatnonzero(waited)
    if not is_ordered(end := own.peer_post[rows]):
        rows, end = rows[order := np.argsort(end, kind="stable")], end[order]
    late, rank = own.awaited[rows], evidence.column("rank")[rows]
    origin = axis.at(ranks_of := trace.ranks["rank"].to_numpy(), trace.ranks["start_ns"])
    waits = {
        "rank": rank,
        "end": end,
        "length": evidence.exposure.late_ns[rows],
        "met": met[rows],
        "origin": origin[np.searchsorted(ranks_of, np.arange(ranks)).clip(max=len(origin) - 1)][rank],
        "shift": axis.origin_of(late_rank := evidence.column("rank")[late]) - axis.origin_of(rank),
        "late_rank": late_rank,
        "late_place": evidence.post_place[late],
        "owned": evidence.owned[rows],
    }
    charges = native.run(
        "charge_waits",
        waits=waits,
        latest_first=np.argsort(axis.origin_of(rank) - end),
        pieces=pieces | {"place": evidence.place_of(pieces["call"])},
        places=len(evidence.places.labels),
        ranks=ranks,
    )["charges"]
    return {
        "root causes": Sums.by({name: charges[name] for name in ("place", "rank")}, ns=charges["ns"]),
        "waited": Sums.total(ns=waits["length"][waits["owned"]]),
    }


def root_causes(places: Places, tables: Tally) -> pd.DataFrame:
    """Summary.root_causes. Waiting that leads out of its window is taken to have the causes of the rest."""
    charges = tables["root causes"].over("place", "rank").frame()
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
