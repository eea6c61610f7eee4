"""The data of the views beside the timeline. It adds up over windows, so it covers a run of any size."""

from dataclasses import dataclass
from typing import Any

from overlaptrace.analysis.evidence import Context, Evidence
from overlaptrace.analysis.results import Summary
from overlaptrace.arrays.sums import Sums, Tally
from overlaptrace.render.timeline import account_view, cause_view, stack_view
from overlaptrace.render.timeline.account_view import StepColumns
from overlaptrace.render.timeline.detail import Cut
from overlaptrace.trace import Trace


@dataclass(frozen=True, eq=False)
class Views:
    """A tallier, which `describe` takes the tables of. It is sent to each window's worker, so it is small."""

    cut: Cut
    columns: StepColumns

    @staticmethod
    def of(context: Context, cut: Cut) -> "Views":
        return Views(cut, StepColumns.of(context.steps, cut))

    def __call__(self, evidence: Evidence) -> Tally:
        return {
            **account_view.tally(self.columns, evidence),
            **stack_view.tally(evidence),
            **cause_view.tally(evidence),
            "viewed": Sums.total(ns=evidence.counted.total),
        }

    def describe(self, summary: Summary, trace: Trace, context: Context, tables: Tally) -> dict[str, Any]:
        """`covered` is the share of the run that the tables are of: less than 1 for an excerpt."""
        seconds = tables["viewed"].totals()["ns"] * 1e-9
        return {
            "covered": round(seconds / summary.run_seconds, 4) if summary.run_seconds else 1,
            "picker": account_view.picker(summary, context.steps, self.cut),
            "account": account_view.account_view(summary, self.columns, tables),
            "stacks": stack_view.stack_view(summary, trace, tables),
            "causes": cause_view.cause_view(summary, context.places, tables),
        }
