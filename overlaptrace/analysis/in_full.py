"""A summary with the tables behind it: a row for each interval and operation. Each is made when asked for."""

from dataclasses import dataclass, field, fields
from functools import cached_property

import pandas as pd

from overlaptrace.analysis import account, overlap
from overlaptrace.analysis.evidence import BASES, Evidence
from overlaptrace.analysis.findings import ranking
from overlaptrace.analysis.results import Summary

_ASIDE = ("file_io", "off_cpu", "idle", "paused")


@dataclass(frozen=True, eq=False, kw_only=True)
class Analysis(Summary):
    """Its tables are those of one window, which may be the whole trace."""

    evidence: Evidence = field(repr=False)

    @staticmethod
    def of(summary: Summary, evidence: Evidence) -> "Analysis":
        said = {own.name: getattr(summary, own.name) for own in fields(Summary)}
        said.update(trace=evidence.trace, findings=ranking.in_window(summary.findings, evidence))
        return Analysis(**said, evidence=evidence)

    @cached_property
    def compute(self) -> pd.DataFrame:
        """rank, start_ns, end_ns: disjoint within a rank."""
        work = self.evidence.derived(account.work)
        return self.evidence.activity.axis.table(work.start, work.end)

    @cached_property
    def exposed(self) -> pd.DataFrame:
        return account.exposed_table(self.evidence)

    @cached_property
    def aside(self) -> pd.DataFrame:
        """rank, start_ns, end_ns, kind: the stretches of the classes that are neither compute nor exposed."""
        times = [getattr(self.evidence.derived(account.account), name) for name in _ASIDE]
        table, code = self.evidence.activity.axis.merged(times)
        return table.assign(kind=pd.Categorical.from_codes(code, pd.Index(_ASIDE)))

    @cached_property
    def operation_causes(self) -> pd.Series:
        """For each of Trace.operations: the kind of finding that its transfer time counts under, or ""."""
        return pd.Series(ranking.operation_causes(self.findings, self.evidence))

    @cached_property
    def costs(self) -> pd.DataFrame:
        """For each of Trace.operations: the times of overlap.costs, inter_node, basis and cause.

        At ready_ns both sides had posted, and window_ns is the compute from then to its completion.
        """
        evidence, own = self.evidence, self.evidence.lifetimes
        table = pd.DataFrame(evidence.derived(overlap.costs), copy=False)
        table.insert(3, "window_ns", evidence.activity.compute.within(own.ready, own.complete))
        table.insert(0, "ready_ns", evidence.operations.post_ns + (own.ready - own.post))
        basis = pd.Categorical.from_codes(evidence.basis, pd.Index(BASES))
        return table.assign(inter_node=own.inter_node, basis=basis, cause=self.operation_causes)
