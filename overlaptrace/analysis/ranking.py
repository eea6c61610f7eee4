"""Runs the rules, ranks what they find by cost, and makes sure that no second is counted twice."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from overlaptrace.analysis.answers import Answers
from overlaptrace.analysis.evidence import Evidence, prevailing_basis
from overlaptrace.analysis.findings import RULES
from overlaptrace.analysis.findings.lateness import peer_site
from overlaptrace.analysis.findings.rule import Hits, Rule
from overlaptrace.analysis.results import Finding
from overlaptrace.trace import NONE

# Findings that cost less than this share of the run are left out.
SMALLEST_SHARE = 0.01
MOST_OPERATIONS_SHOWN = 64


@dataclass
class _Candidate:
    rule: Rule
    hits: Hits
    site: int
    rows: np.ndarray
    cost_ns: float
    group: int = NONE


def _candidates(evidence: Evidence, answered: Answers) -> list[_Candidate]:
    found = []
    for rule in RULES:
        hits = rule.detect(evidence, answered)
        rows = np.flatnonzero(hits.flagged)
        sites = evidence.site_of(hits.call[rows])
        costs = np.bincount(sites, hits.cost_ns[rows])
        for site in np.flatnonzero(costs >= max(SMALLEST_SHARE * evidence.activity.run.total, 1)):
            found.append(_Candidate(rule, hits, int(site), rows[sites == site], float(costs[site])))
    # Among equal costs, the order of RULES decides.
    return sorted(found, key=lambda candidate: -round(candidate.cost_ns))


def _with_partners(evidence: Evidence, rows: np.ndarray) -> np.ndarray:
    partners = evidence.life.partner[rows]
    return np.union1d(rows, partners[partners != NONE])


def _group(evidence: Evidence, candidates: list[_Candidate]) -> tuple[np.ndarray, list[float]]:
    """Numbers the groups. Returns the owner of each operation's transfer time, and each group's cost.

    The costliest finding owns an operation. One that finds most of its operations owned joins their group.
    """
    transfer = evidence.exposure.transfer_ns
    owner = np.full(len(transfer), NONE)
    for own_rows_first in (True, False):
        for number, candidate in enumerate(candidates):
            if not candidate.rule.waiting:
                rows = candidate.rows if own_rows_first else _with_partners(evidence, candidate.rows)
                owner[rows[owner[rows] == NONE]] = number

    costs: list[float] = []
    message_owner = np.full(len(transfer), NONE)
    for number, candidate in enumerate(candidates):
        if not candidate.rule.waiting:
            shares = np.bincount(message_owner[candidate.rows] + 1, transfer[candidate.rows], 1)
            if shares[1:].sum() > shares[0]:
                candidate.group = candidates[int(shares[1:].argmax())].group
            rows = _with_partners(evidence, candidate.rows)
            message_owner[rows[message_owner[rows] == NONE]] = number
        if candidate.group == NONE:
            candidate.group = len(costs)
            costs.append(0.0)
        costs[candidate.group] += (
            candidate.cost_ns if candidate.rule.waiting else float(transfer[owner == number].sum())
        )
    return owner, costs


def _finding(evidence: Evidence, candidate: _Candidate, group: int, group_ns: float) -> Finding:
    rule, hits, rows = candidate.rule, candidate.hits, candidate.rows
    basis = prevailing_basis(hits.basis[rows], hits.cost_ns[rows])
    # An instance is what one call completed.
    instance = evidence.column("complete_call")[rows]
    worst = rows[instance == pd.Series(hits.cost_ns[rows]).groupby(instance).sum().idxmax()]
    return Finding(
        kind=rule.kind,
        site=evidence.labels[candidate.site],
        ranks=tuple(np.unique(evidence.column("rank")[rows]).tolist()),
        seconds=candidate.cost_ns * 1e-9,
        basis=basis,
        count=len(rows),
        **rule.describe(evidence, rows, basis)._asdict(),
        group=group,
        group_seconds=group_ns * 1e-9,
        peer_site=peer_site(evidence, rows) if rule.waiting else None,
        operations=tuple(worst[:MOST_OPERATIONS_SHOWN].tolist()),
        worst_rank=int(evidence.column("rank")[worst[0]]),
        start_ns=int(evidence.column("post_ns")[worst].min()),
        end_ns=int(evidence.column("complete_ns")[worst].max()),
        costs_ns=pd.Series(hits.cost_ns[rows], rows),
    )


def rank_findings(evidence: Evidence, answered: Answers) -> tuple[tuple[Finding, ...], pd.Categorical]:
    """The findings, worst first, and for each operation the kind that its transfer time counts under."""
    candidates = _candidates(evidence, answered)
    owner, costs = _group(evidence, candidates)
    place = np.argsort(np.argsort(-np.array(costs), kind="stable"))
    findings = [_finding(evidence, c, int(place[c.group]), costs[c.group]) for c in candidates]
    kinds = ["", *(rule.kind for rule in RULES)]
    codes = np.array([*(kinds.index(candidate.rule.kind) for candidate in candidates), 0])[owner]
    return tuple(sorted(findings, key=lambda finding: finding.group)), pd.Categorical.from_codes(
        codes, pd.Index(kinds)
    )


def causes(evidence: Evidence, cause: pd.Categorical) -> pd.DataFrame:
    """Analysis.causes. Transfer time that no finding explains is "transfer"."""
    life, exposure, rank = evidence.life, evidence.exposure, evidence.column("rank")
    waited_for = np.where(life.awaited == NONE, 3, np.where(life.is_collective, 2, life.is_send))
    waiting = pd.Categorical.from_codes(
        waited_for, pd.Index(["late-sender", "late-receiver", "late-arrival", "waiting"])
    )
    parts = [
        (waiting, rank, exposure.waiting_ns),
        (cause.rename_categories({"": "transfer"}), rank, exposure.transfer_ns),
        (
            pd.Categorical.from_codes(np.zeros(len(exposure.pieces), int), pd.Index(["overhead"])),
            exposure.pieces["rank"].to_numpy(),
            exposure.pieces["overhead_ns"].to_numpy(),
        ),
    ]
    tables = [
        pd.DataFrame({"cause": names, "rank": ranks, "seconds": time_ns * 1e-9})
        .groupby(["cause", "rank"], observed=True, as_index=False)
        .sum()
        for names, ranks, time_ns in parts
    ]
    table = pd.concat([part.astype({"cause": object}) for part in tables], ignore_index=True)
    return table[table["seconds"] > 0].reset_index(drop=True)
