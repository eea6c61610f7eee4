"""Runs the GPU's rules, and ranks what they find among the other findings, counting no second twice."""

import dataclasses
from collections.abc import Iterator

import numpy as np
import pandas as pd

from overlaptrace.analysis.device_costs import DeviceCosts
from overlaptrace.analysis.evidence import Evidence, prevailing_basis
from overlaptrace.analysis.findings import DEVICE_RULES
from overlaptrace.analysis.ranking import MOST_OPERATIONS_SHOWN, SMALLEST_SHARE
from overlaptrace.analysis.results import Finding

# This finding rests on seeing no compute, which proves nothing where kernels were not recorded.
_NEEDS_KERNELS = "no-overlap-window"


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


def _shared_group(
    evidence: Evidence, found: pd.DataFrame, cause: pd.Categorical, others: list[Finding]
) -> int | None:
    """The group that already counts most of these operations' time, if there is one."""
    if found["in_calls_ns"].sum() < found["cost_ns"].sum() / 2:
        return None
    rows = found["operation"].to_numpy()
    kind = found["in_calls_ns"].groupby(np.asarray(cause)[rows]).sum().idxmax()
    calls = np.r_[evidence.column("post_call")[rows], evidence.column("complete_call")[rows]]
    sites = set(evidence.labels[np.unique(evidence.site_of(calls))])
    alike = sorted(
        (other for other in others if other.kind == kind), key=lambda other: other.site not in sites
    )
    return alike[0].group if alike else None


def with_device_findings(
    evidence: Evidence, gpu: DeviceCosts, findings: tuple[Finding, ...], cause: pd.Categorical
) -> tuple[Finding, ...]:
    ranks = evidence.trace.ranks
    if (ranks["gpu"] == "none").all() and evidence.trace.device_work.empty:
        return findings
    unseen = set(ranks["rank"][ranks["gpu"] == "absent"])
    of_mpi = [f for f in findings if f.kind != _NEEDS_KERNELS or unseen.isdisjoint(f.ranks)]
    merged, costs = list(of_mpi), {finding.group: finding.group_seconds for finding in of_mpi}
    for finding, found in _found(evidence, gpu):
        if (group := _shared_group(evidence, found, cause, of_mpi)) is None:
            group = max(costs, default=0) + 1
            costs[group] = finding.seconds
        else:
            costs[group] += float((found["cost_ns"] - found["in_calls_ns"]).sum()) * 1e-9
        merged.append(dataclasses.replace(finding, group=group))
    place = {group: number for number, group in enumerate(sorted(costs, key=lambda group: -costs[group]))}
    merged = [dataclasses.replace(f, group=place[f.group], group_seconds=costs[f.group]) for f in merged]
    return tuple(sorted(merged, key=lambda finding: (finding.group, -round(finding.seconds, 9))))
