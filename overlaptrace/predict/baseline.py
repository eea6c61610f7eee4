"""A trace with its graph and fitted model: what every prediction starts from."""

from dataclasses import dataclass
from functools import cached_property

from overlaptrace.analysis import Analysis, analyse
from overlaptrace.analysis.device_costs import lacks_gpu_data
from overlaptrace.analysis.unseen_polls import REASON, polling_seconds
from overlaptrace.errors import Inconclusive
from overlaptrace.predict.collective_kernels import matched_share
from overlaptrace.predict.fit import Fitted, fit
from overlaptrace.predict.graph import UNTIED, Graph, build
from overlaptrace.predict.lengths import Stopwatch
from overlaptrace.predict.model import USUAL, Model
from overlaptrace.predict.replay import replay
from overlaptrace.predict.sample import Sample
from overlaptrace.predict.sources import Measured, Probe, measured_links
from overlaptrace.trace import Trace

# Of the operations. A replay follows each to the call that completed it.
MOST_GUESSED = 0.05
MOST_GAPS_NAMED = 3
# A kernel that is not matched keeps its waiting in a replay, so this share of their time must be.
LEAST_MATCHED = 0.8


@dataclass(frozen=True, eq=False)
class Baseline:
    graph: Graph
    measured: Measured
    fitted: Fitted
    stopwatch: Stopwatch
    sample: Sample | None
    is_paused: bool  # the run was, for some of its selected time

    @cached_property
    def measured_ns(self) -> float:
        return self.stopwatch.length_ns(self.graph.recorded)

    @cached_property
    def replayed_ns(self) -> float:
        """With nothing changed."""
        return self.stopwatch.length_ns(self.fitted.times)

    @property
    def error(self) -> float:
        return self.replayed_ns / self.measured_ns - 1

    def length_ns(self, model: Model) -> float:
        return self.stopwatch.length_ns(replay(self.graph, model))


def refusal(trace: Trace) -> str | None:
    """Why this trace cannot be replayed, if that shows without trying."""
    if trace.gaps:
        more = f" And {len(trace.gaps) - MOST_GAPS_NAMED} more." * (len(trace.gaps) > MOST_GAPS_NAMED)
        named = " ".join(trace.gaps[:MOST_GAPS_NAMED])
        return f"the trace has gaps, and a replay needs every call. {named}{more}"
    if len(trace.ranks) < len(trace.hosts):
        return f"only {len(trace.ranks)} of the {len(trace.hosts)} ranks are loaded; a replay needs all."
    if lacks_gpu_data(trace):
        return "the work on the GPU was not recorded, so the trace does not say what the ranks waited for."
    if (trace.operations["completion"] == "guessed").mean() > MOST_GUESSED:
        return f"{trace.imported_from} does not record which call completed each request."
    if trace.operations.empty and (share := matched_share(trace)) < LEAST_MATCHED:
        if trace.device_work["communication"].any():
            return f"only {share:.0%} of the time in communication kernels is matched across the ranks."
        return "the trace has no MPI messages or collectives to replay."
    return None


def baseline(analysis: Analysis, sample: Sample | None = None, probe: Probe | None = None) -> Baseline:
    """The analysis has the tables of the sample, if there is one."""
    if polling_seconds(analysis):
        raise Inconclusive(f"cannot predict: {analysis.trace.imported_from} {REASON}.")
    trace = analysis.trace
    if reason := refusal(trace):
        raise Inconclusive(f"cannot predict: {reason}")
    graph = build(analysis.evidence)
    stopwatch = Stopwatch(graph, sample)
    is_tied = (graph.role != UNTIED).any() or matched_share(trace) >= LEAST_MATCHED
    if not is_tied or stopwatch.length_ns(graph.recorded) <= 0:
        where = trace.selection or "this trace"
        raise Inconclusive(f"cannot predict: no message or collective in {where} is tied to its peers.")
    measured = measured_links(trace, probe)
    return Baseline(
        graph, measured, fit(graph, measured, USUAL), stopwatch, sample, analysis.seconds()["paused"] > 0
    )


def prepare(trace: Trace, probe: Probe | None = None) -> Baseline:
    """It replays all of the trace."""
    return baseline(analyse(trace), None, probe)
