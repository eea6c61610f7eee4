"""Runs the GPU's rules, and ranks what they find among the other findings, counting no second twice."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from overlaptrace.analysis.device_costs import DeviceCosts
from overlaptrace.analysis.evidence import Evidence, prevailing_basis
from overlaptrace.analysis.findings import DEVICE_RULES, host_staging
from overlaptrace.analysis.ranking import MOST_OPERATIONS_SHOWN, SMALLEST_SHARE
from overlaptrace.analysis.results import Finding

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
    rows = list(finding.operations)
    by_gpu = evidence.seen.on_device[rows] & ~evidence.life.inter_node[rows]
    if finding.kind in _REMEDIES and 2 * by_gpu.sum() > len(rows):
        return dataclasses.replace(finding, remedy=_REMEDIES[finding.kind])
    return finding


def _found(evidence: Evidence, gpu: DeviceCosts) -> Iterator[tuple[Finding, pd.DataFrame]]:
    for rule in DEVICE_RULES:
        if (instances := rule.detect(evidence, gpu)) is None:
            continue
        for site, found in pd.DataFrame(instances._asdict()).groupby("site"):
            if (cost_ns := found["cost_ns"].sum()) < max(SMALLEST_SHARE * evidence.activity.run.total, 1):
                continue
            call = evidence.column("complete_call")[found["operation"]]
            worst = found[call == found["cost_ns"].groupby(call).sum().idxmax()]
            yield (
                Finding(
                    kind=rule.kind,
                    site=site,
                    ranks=tuple(np.unique(evidence.column("rank")[found["operation"]]).tolist()),
                    seconds=float(cost_ns) * 1e-9,
                    basis=prevailing_basis(found["basis"].to_numpy(), found["cost_ns"].to_numpy()),
                    count=len(found),
                    **rule.describe(evidence, found)._asdict(),
                    group=0,
                    group_seconds=0.0,
                    peer_site=None,
                    operations=tuple(worst["operation"][:MOST_OPERATIONS_SHOWN].tolist()),
                    worst_rank=int(evidence.column("rank")[worst["operation"].iat[0]]),
                    start_ns=int(worst["start_ns"].min()),
                    end_ns=int(worst["end_ns"].max()),
                    costs_ns=pd.Series(found["cost_ns"].to_numpy(), found["operation"].to_numpy()),
                ),
                found,
            )


def _shared_ns(
    evidence: Evidence, found: pd.DataFrame, cause: pd.Categorical, others: list[Finding]
) -> dict[int, float]:
    """How much of this finding's cost each group counts already."""
    rows, shared = found["operation"].to_numpy(), defaultdict[int, float](float)
    parts = found["in_calls_ns"].groupby(np.asarray(cause)[rows]).sum().to_dict()
    for kind, part_ns in (parts | {host_staging.RULE.kind: found["in_staging_ns"].sum()}).items():
        if alike := [other for other in others if other.kind == kind]:
            nearest = max(alike, key=lambda other: other.costs_ns.index.isin(rows).sum())
            shared[nearest.group] += float(part_ns)
    return shared


def with_device_findings(
    evidence: Evidence, gpu: DeviceCosts, findings: tuple[Finding, ...], cause: pd.Categorical
) -> tuple[Finding, ...]:
    ranks = evidence.trace.ranks
    if (ranks["gpu"] == "none").all() and evidence.trace.device_work.empty:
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
    place = {group: number for number, group in enumerate(sorted(costs, key=lambda group: -costs[group]))}
    merged = [dataclasses.replace(f, group=place[f.group], group_seconds=costs[f.group]) for f in merged]
    return tuple(sorted(merged, key=lambda finding: (finding.group, -round(finding.seconds, 9))))
