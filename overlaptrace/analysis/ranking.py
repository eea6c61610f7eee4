"""Runs the rules, ranks what they find by cost, and makes sure that no second is counted twice."""

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from overlaptrace.analysis.answers import Answers
from overlaptrace.analysis.evidence import Evidence, prevailing_basis
from overlaptrace.analysis.findings import RULES, sleeping_poll
from overlaptrace.analysis.findings.rule import Hits, Rule
from overlaptrace.analysis.phases import LEAST_PHASE_SHARE, STEPS
from overlaptrace.analysis.places import stack_of
from overlaptrace.analysis.results import Finding
from overlaptrace.arrays import distinct, scattered
from overlaptrace.read.columns import select
from overlaptrace.team import Parcel
from overlaptrace.team.statistics import totals
from overlaptrace.trace import NONE

# Findings that cost less than this share of the run, and of its steps, are left out.
SMALLEST_SHARE = 0.01
MOST_OPERATIONS_SHOWN = 64
_WAITS = ("late-sender", "late-receiver", "late-arrival", "waiting")


@dataclass
class _Candidate:
    rule: Rule
    site: int
    cost_ns: float
    hits: Parcel  # row, call, cost_ns and basis of this block's operations
    group: int = NONE


class Instance(NamedTuple):
    """What one call completed. The fields are those of Finding."""

    operations: tuple[int, ...]
    worst_rank: int
    start_ns: int
    end_ns: int


def least_cost_ns(evidence: Evidence) -> float:
    return max(SMALLEST_SHARE * evidence.run_ns, 1)


def costly_places(
    evidence: Evidence, place: np.ndarray, places: int, time: np.ndarray, cost_ns: np.ndarray
) -> dict[int, float]:
    """The places that deserve a finding, with their costs. `time` is when on the axis each part was paid.

    A trial run is often mostly set-up, which must not hide what a long run would pay in every step.
    """
    in_steps = np.where(evidence.phases.at(time) == STEPS, cost_ns, 0)
    costs, costs_in_steps = totals(evidence.team, place, places, cost_ns, in_steps)
    is_costly = costs >= least_cost_ns(evidence)
    if evidence.steps_ns >= LEAST_PHASE_SHARE * evidence.run_ns:
        is_costly |= costs_in_steps >= max(SMALLEST_SHARE * evidence.steps_ns, 1)
    return {int(costly): float(costs[costly]) for costly in np.flatnonzero(is_costly)}


def paid_at(evidence: Evidence, call: np.ndarray) -> np.ndarray:
    return evidence.activity.call_end[call] - 1


def worst_instance(
    evidence: Evidence, rows: np.ndarray, cost_ns: np.ndarray, start_ns: np.ndarray, end_ns: np.ndarray
) -> Instance:
    """The earliest of the lowest rank, among equals. The other arrays have a value for each of `rows`."""
    own = []
    if len(rows):
        call = evidence.column("complete_call")[rows]
        call = np.where(call != NONE, call, evidence.column("post_call")[rows])
        costs = np.bincount(call, cost_ns)[call]
        worst = call == call[costs == costs.max()].min()
        instance = Instance(
            tuple(evidence.numbering.of(rows[worst][:MOST_OPERATIONS_SHOWN]).tolist()),
            int(evidence.column("rank")[rows[worst][0]]),
            int(start_ns[worst].min()),
            int(end_ns[worst].max()),
        )
        own = [(float(costs.max()), instance)]
    del cost_ns, start_ns, end_ns
    return evidence.team.combine(own, lambda parts: max(filter(None, parts), key=lambda p: p[0][0])[0][1])


def ranks_of(evidence: Evidence, rows: np.ndarray) -> tuple[int, ...]:
    own = distinct(evidence.column("rank").take(rows))
    return evidence.team.combine(own, lambda parts: tuple(np.concatenate(parts).tolist()))


def whereabouts(evidence: Evidence, place: int, call: np.ndarray, cost_ns: np.ndarray) -> dict[str, Any]:
    """A Finding's site, user_site, stack and phase, from the calls that it names."""
    team, trace = evidence.team, evidence.trace
    (by_stack,) = totals(team, evidence.site_row(call) + 1, len(trace.sites) + 1, cost_ns)
    return {
        "site": evidence.labels[place],
        "user_site": evidence.places.user_labels[place],
        "stack": stack_of(trace, int(by_stack.argmax()) - 1),
        **evidence.phases.of_cost(team, paid_at(evidence, call), cost_ns),
    }


def _flagged(evidence: Evidence, hits: Hits) -> Parcel:
    rows = np.flatnonzero(hits.flagged)
    return {
        "row": rows.astype(np.int32),
        "call": hits.call[rows],
        "site": evidence.site_of(hits.call[rows]),
        "cost_ns": hits.cost_ns[rows],
        "basis": np.broadcast_to(hits.basis, hits.flagged.shape)[rows],
    }


def _candidates(evidence: Evidence, answered: Answers) -> list[_Candidate]:
    found = []
    for rule in RULES:
        hits = _flagged(evidence, rule.detect(evidence, answered))
        sites = hits.pop("site")
        time = paid_at(evidence, hits["call"])
        for site, ns in costly_places(evidence, sites, len(evidence.labels), time, hits["cost_ns"]).items():
            at_site = evidence.team.park(select(hits, np.flatnonzero(sites == site)))
            found.append(_Candidate(rule, site, ns, at_site))
    # Among equal costs, the order of RULES decides.
    return sorted(found, key=lambda candidate: -round(candidate.cost_ns))


def _group(evidence: Evidence, candidates: list[_Candidate]) -> tuple[np.ndarray, list[float]]:
    """Numbers the groups. Returns the owner of each operation's transfer time, and each group's cost.

    The costliest finding owns an operation. One that finds most of its operations owned joins their group.
    An owner is a position in `candidates`, or their number for none.
    """
    team, transfer, nobody = evidence.team, evidence.exposure.transfer_ns, len(candidates)
    owner = np.full(len(transfer), nobody, np.min_scalar_type(nobody))
    for number, candidate in reversed(list(enumerate(candidates))):
        if not candidate.rule.waiting:
            owner[candidate.hits["row"]] = number
    at_partner = evidence.life.of_partner(owner, nobody)
    owner, message_owner = np.where(owner != nobody, owner, at_partner), np.minimum(owner, at_partner)
    (owned,) = totals(team, owner, nobody + 1, transfer)

    costs: list[float] = []
    for number, candidate in enumerate(candidates):
        if not candidate.rule.waiting:
            rows = candidate.hits["row"]
            (shares,) = totals(team, message_owner[rows], number + 1, transfer[rows])
            if shares[:number].sum() > shares[number]:
                candidate.group = candidates[int(shares[:number].argmax())].group
        if candidate.group == NONE:
            candidate.group = len(costs)
            costs.append(0.0)
        costs[candidate.group] += candidate.cost_ns if candidate.rule.waiting else float(owned[number])
    return owner, costs


def _finding(evidence: Evidence, candidate: _Candidate, group: int, group_ns: float) -> Finding:
    team, rule, rows, cost_ns = (
        evidence.team,
        candidate.rule,
        candidate.hits["row"],
        candidate.hits["cost_ns"],
    )
    basis = prevailing_basis(team, candidate.hits["basis"], cost_ns)
    worst = worst_instance(
        evidence, rows, cost_ns, evidence.column("post_ns")[rows], evidence.column("complete_ns")[rows]
    )
    return Finding(
        kind=rule.kind,
        **whereabouts(evidence, candidate.site, candidate.hits["call"], cost_ns),
        ranks=ranks_of(evidence, rows),
        seconds=candidate.cost_ns * 1e-9,
        basis=basis,
        count=team.combine(len(rows), sum),
        **rule.describe(evidence, rows, basis)._asdict(),
        group=group,
        group_seconds=group_ns * 1e-9,
        **worst._asdict(),
        costs_ns=pd.Series(cost_ns, pd.Index(rows, copy=False), copy=False),
    )


def rank_findings(evidence: Evidence, answered: Answers) -> tuple[tuple[Finding, ...], pd.Categorical]:
    """The findings, worst first, and for each operation the kind that its transfer time counts under."""
    candidates = _candidates(evidence, answered)
    owner, costs = _group(evidence, candidates)
    place = np.argsort(np.argsort(-np.array(costs), kind="stable"))
    findings = [_finding(evidence, c, int(place[c.group]), costs[c.group]) for c in candidates]
    kinds = ["", *(rule.kind for rule in RULES)]
    codes = np.array([*(kinds.index(candidate.rule.kind) for candidate in candidates), 0], np.int8)[owner]
    return tuple(sorted(findings, key=lambda finding: finding.group)), pd.Categorical.from_codes(
        codes, pd.Index(kinds)
    )


def in_order(findings: list[Finding]) -> tuple[Finding, ...]:
    """With their groups numbered anew, the costliest first. Each holds its group's `group_seconds`."""
    costs = {finding.group: finding.group_seconds for finding in findings}
    place = {group: number for number, group in enumerate(sorted(costs, key=lambda group: -costs[group]))}
    renumbered = (dataclasses.replace(finding, group=place[finding.group]) for finding in findings)
    return tuple(sorted(renumbered, key=lambda finding: (finding.group, -round(finding.seconds, 9))))


def causes(evidence: Evidence, cause: pd.Categorical) -> pd.DataFrame:
    """This block's rows of Summary.causes. Transfer time that no finding explains is "transfer"."""
    life, exposure, rank = evidence.life, evidence.exposure, evidence.column("rank")
    ranks, pieces = evidence.trace.ranks["rank"].to_numpy(), exposure.pieces
    place = scattered(ranks, np.arange(len(ranks)), ranks.max(initial=0) + 1)
    late = np.flatnonzero(exposure.late_ns > 0)
    waited_for = np.where(
        life.awaited[late] == NONE, 3, np.where(life.is_collective[late], 2, life.is_send[late])
    )
    kinds = ["transfer", *cause.categories[1:]]
    parts = (
        (waited_for, rank[late], exposure.late_ns[late], len(_WAITS)),
        (0, rank, exposure.overslept_ns, 1),
        (0, rank, exposure.waiting_ns - exposure.late_ns - exposure.overslept_ns, 1),
        (cause.codes.astype(np.intp), rank, exposure.transfer_ns, len(kinds)),
        (0, pieces["rank"].to_numpy(), pieces["overhead_ns"].to_numpy(), 1),
    )
    sums = np.concatenate(
        [
            np.bincount(codes * len(ranks) + place.take(of_rank), time_ns, count * len(ranks))
            for codes, of_rank, time_ns, count in parts
        ]
    )
    code, position = np.divmod(np.flatnonzero(sums > 0), len(ranks))
    names = pd.Series(
        np.array([*_WAITS, sleeping_poll.RULE.kind, "starved-peer", *kinds, "overhead"], object)[code],
        dtype=object,
    )
    return pd.DataFrame({"cause": names, "rank": ranks[position], "seconds": sums[sums > 0] * 1e-9})
