"""Runs the GPU's rules, and ranks what they find among the other findings, counting no second twice."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from overlaptrace.analysis.device_costs import DeviceCosts
from overlaptrace.analysis.evidence import Evidence, prevailing_basis
from overlaptrace.analysis.findings import DEVICE_RULES, host_staging
from overlaptrace.analysis.findings.device_rule import Instances
from overlaptrace.analysis.findings.rule import mostly
from overlaptrace.analysis.places import stack_of
from overlaptrace.analysis.ranking import costly_places, in_order, ranks_of, worst_instance
from overlaptrace.analysis.results import Finding
from overlaptrace.team.statistics import distinct, total, totals

# This finding rests on seeing no compute, which proves nothing where kernels were not recorded.
_NEEDS_KERNELS = "no-overlap-window"
# What helps where a GPU makes the copy. The rules' own remedies are for copies that a core makes.
_TEST_EARLY = (
    "Launch the kernel and call MPI_Test while it runs, before any sync: MPI starts the copies only there."
)
_REMEDIES = {
    "deferred-start": _TEST_EARLY,
    "stalled-transfer": _TEST_EARLY,
    "blocking-test": f"{_TEST_EARLY} An MPI that makes its GPU copies asynchronously would not block.",
    "serialized-messages": "MPI makes these GPU copies in turn. Send fewer, larger messages, "
    "or start on each as it arrives (MPI_Waitany).",
}


def _with_gpu_remedy(evidence: Evidence, finding: Finding) -> Finding:
    rows = np.array(finding.operations)
    rows = rows[evidence.numbering.holds(rows)] - evidence.numbering.first
    if finding.kind in _REMEDIES and mostly(
        evidence, evidence.seen.on_device[rows] & ~evidence.life.inter_node[rows]
    ):
        return dataclasses.replace(finding, remedy=_REMEDIES[finding.kind])
    return finding


def _whereabouts(evidence: Evidence, label: str, rows: np.ndarray, cost_ns: np.ndarray) -> dict[str, Any]:
    """A rule gives only a label, so the stack is known where one alone has that label."""
    places = evidence.places
    sites = np.flatnonzero(places.labels[places.of_site[:-1]] == label)
    users = set(places.user_labels[places.of_site[sites]])
    return {
        "site": label,
        "user_site": users.pop() if len(users) == 1 else None,
        "stack": stack_of(evidence.trace, int(sites[0]))[: None if len(sites) == 1 else 1]
        if len(sites)
        else (),
        **evidence.phases.of_cost(evidence.team, evidence.life.post[rows], cost_ns),
    }


def _found(evidence: Evidence, gpu: DeviceCosts) -> Iterator[tuple[Finding, pd.DataFrame]]:
    team, nothing = evidence.team, Instances(*np.zeros((len(Instances._fields), 0), np.int64))
    for rule in DEVICE_RULES:
        instances = team.park(pd.DataFrame((rule.detect(evidence, gpu) or nothing)._asdict()))
        sites = distinct(team, instances["site"].to_numpy(object))
        number = pd.Index(sites).get_indexer(instances["site"].to_numpy(object))
        time = evidence.life.post[instances["operation"].to_numpy()]
        costs = costly_places(evidence, number, len(sites), time, instances["cost_ns"].to_numpy())
        for site in costs:
            found = instances[number == site]
            rows, cost_ns, basis, start_ns, end_ns = (
                found[name].to_numpy() for name in ("operation", "cost_ns", "basis", "start_ns", "end_ns")
            )
            yield (
                Finding(
                    kind=rule.kind,
                    **_whereabouts(evidence, sites[site], rows, cost_ns),
                    ranks=ranks_of(evidence, rows),
                    seconds=costs[site] * 1e-9,
                    basis=prevailing_basis(team, basis, cost_ns),
                    count=team.combine(len(rows), sum),
                    **rule.describe(evidence, found)._asdict(),
                    group=0,
                    group_seconds=0.0,
                    **worst_instance(evidence, rows, cost_ns, start_ns, end_ns)._asdict(),
                    costs_ns=pd.Series(cost_ns, rows),
                ),
                found,
            )


def _shared_ns(
    evidence: Evidence, found: pd.DataFrame, cause: pd.Categorical, others: list[Finding]
) -> dict[int, float]:
    """How much of this finding's cost each group counts already."""
    team, rows, shared = evidence.team, found["operation"].to_numpy(), defaultdict[int, float](float)
    (in_calls,) = totals(team, cause.codes[rows], len(cause.categories), found["in_calls_ns"].to_numpy())
    parts = dict(sorted(zip(cause.categories, in_calls, strict=True)))
    (parts[host_staging.RULE.kind],) = total(team, found["in_staging_ns"].to_numpy())
    for kind, part_ns in parts.items():
        if part_ns and (alike := [other for other in others if other.kind == kind]):
            in_common = total(team, *(other.costs_ns.index.isin(rows) for other in alike))
            shared[alike[int(np.argmax(in_common))].group] += float(part_ns)
    return shared


def with_device_findings(
    evidence: Evidence, gpu: DeviceCosts, findings: tuple[Finding, ...], cause: pd.Categorical
) -> tuple[Finding, ...]:
    ranks = evidence.job.ranks
    if (ranks["gpu"] == "none").all() and not evidence.has_device_work:
        return findings
    unseen = set(ranks["rank"][ranks["gpu"] == "absent"])
    merged = [
        _with_gpu_remedy(evidence, f)
        for f in findings
        if f.kind != _NEEDS_KERNELS or unseen.isdisjoint(f.ranks)
    ]
    costs = {finding.group: finding.group_seconds for finding in merged}
    for finding, found in _found(evidence, gpu):
        shared = _shared_ns(evidence, found, cause, merged)
        own_seconds = max(finding.seconds - sum(shared.values()) * 1e-9, 0.0)
        if own_seconds < finding.seconds / 2:
            group = max(shared, key=shared.__getitem__)
        else:
            group = max(costs, default=0) + 1
        costs[group] = costs.get(group, 0.0) + own_seconds
        merged.append(dataclasses.replace(finding, group=group))
    return in_order([dataclasses.replace(finding, group_seconds=costs[finding.group]) for finding in merged])
