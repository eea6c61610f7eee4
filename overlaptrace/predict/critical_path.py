"""The chain of work and transfers that set the length of the run, from the recorded times."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from overlaptrace.arrays.intervals import Intervals
from overlaptrace.analysis.places import UNKNOWN_PLACE
from overlaptrace.analysis.results import Analysis
from overlaptrace.predict.fit import Fitted
from overlaptrace.predict.graph import UNTIED, Graph
from overlaptrace.predict.protocols import Protocols
from overlaptrace.predict.releases import releases
from overlaptrace.predict.steps import LOCAL, OPAQUE, POLLED_WORK
from overlaptrace.trace import NONE

COMPUTE, KERNEL = "compute", "kernel"
END_OF_RUN, PAUSE = "MPI_Finalize", "MPI_Pcontrol"


@dataclass(frozen=True, eq=False)
class CriticalPath:
    # rank, lane, start_ns, end_ns, cause, site; in order of time, with no gaps but pauses.
    pieces: pd.DataFrame

    @property
    def lines(self) -> pd.DataFrame:
        """cause, site, seconds, share and ranks, longest first."""
        pieces = self.pieces.assign(seconds=(self.pieces["end_ns"] - self.pieces["start_ns"]) * 1e-9)
        lines = pieces.groupby(["cause", "site"], as_index=False).agg(
            seconds=("seconds", "sum"), ranks=("rank", lambda ranks: tuple(np.unique(ranks).tolist()))
        )
        lines.insert(3, "share", lines["seconds"] / lines["seconds"].sum())
        return lines.sort_values("seconds", ascending=False, kind="stable", ignore_index=True)


def _walk(graph: Graph, how: Protocols) -> pd.DataFrame:
    """Backwards from the last rank to finish. Where a step waited, it goes on at what was waited for."""
    times = graph.recorded
    released = releases(graph, times, how.eager, how.needs_attention)
    activity = graph.evidence.activity
    # Where other threads were still at work when a call ended, they held the rank up, not its peer.
    at_work = activity.threads.work.holding(activity.axis.at(graph.column("rank"), graph.column("end")) - 1)
    waited = (released.tail_start > times.start) & ((at_work == NONE) | (graph.column("beside") == 0))
    peer = np.where(waited, np.r_[released.by_step, NONE][released.last_operation], NONE).tolist()
    held = graph.after[graph.after["held"]]
    held_by = dict(zip(held["step"].tolist(), held["earlier"].tolist(), strict=True))
    start, end, lane = (graph.column(name).tolist() for name in ("start", "end", "lane"))

    pieces, visited = [], set()
    step = int(graph.last[times.end[graph.last].argmax()])
    while step not in visited:
        visited.add(step)
        earlier = held_by.get(step, step - 1 if step and lane[step - 1] == lane[step] else NONE)
        if earlier == NONE:
            break
        pieces.append((step, step in held_by, False, end[earlier], start[step]))
        step = earlier if peer[earlier] == NONE else peer[earlier]
        pieces.append((earlier, False, True, start[step], end[earlier]))
    # A rank that left MPI_Init after the others was still starting up.
    pieces.append((step, False, False, min(int(times.start[graph.first].min()), start[step]), start[step]))
    return pd.DataFrame(pieces[::-1], columns=["step", "handed_over", "inside", "start_ns", "end_ns"])


def _causes(graph: Graph, cause_of_operation: pd.Series) -> np.ndarray:
    """For each step. A call goes by the finding that explains its largest operation."""
    trace, kind, work = graph.trace, graph.column("kind"), graph.column("work")
    names = np.where(kind == LOCAL, "overhead", "transfer").astype(object)
    names[kind == OPAQUE], names[kind == POLLED_WORK] = "unexplained", COMPUTE
    names[np.r_[trace.calls["role"] == "io", False][graph.column("call")]] = "file-access"
    exposure = graph.evidence.exposure
    held_up, overslept = exposure.waiting_ns > exposure.late_ns, exposure.overslept_ns > 0
    overslept |= held_up & graph.evidence.life.of_partner(overslept, False)
    names[graph.awaits(held_up)], names[graph.awaits(overslept)] = "off-cpu", "sleeping-poll"
    cause = cause_of_operation.to_numpy(object)
    rows = np.flatnonzero((cause != "") & (graph.role != UNTIED))
    rows = rows[np.argsort(graph.evidence.life.size[rows], kind="stable")]
    in_posts = cause[rows] == "blocking-start"
    steps = np.where(in_posts, graph.post_step[rows], graph.complete_step[rows])
    names[steps[steps != NONE]] = cause[rows][steps != NONE]
    # The polls before a Test that succeeds are part of the same wait.
    rows = np.arange(len(kind))
    failed = np.r_[trace.calls["empty"].to_numpy(), False][graph.column("call")] & (kind != POLLED_WORK)
    names = names[np.minimum.accumulate(np.where(failed, len(kind) - 1, rows)[::-1])[::-1]]
    names[graph.column("device_call") != NONE] = "gpu-sync"
    device = trace.device_work.iloc[work[work != NONE]]
    names[work != NONE] = np.where(
        device["communication"], "transfer", np.where(device["kind"] == "kernel", KERNEL, "gpu-copy")
    )
    return names


def _places(graph: Graph) -> np.ndarray:
    """For each step: its line or its kernel. A launch takes the line of the next step that has one."""
    trace, work = graph.trace, graph.column("work")
    places, site = graph.evidence.places, graph.column("site")
    leading = np.array([*map(places.leading, range(len(places.labels)))], object)
    labels = pd.Series(np.where(site != NONE, leading[places.of_site[site]], ""), dtype=object)
    for table, column in ((trace.calls, "call"), (trace.device_calls, "device_call")):
        rows = np.flatnonzero((graph.column(column) != NONE) & (labels == ""))
        labels[rows] = table["function"].to_numpy(object)[graph.column(column)[rows]]
    device = trace.device_work.iloc[work[work != NONE]]
    labels[work != NONE] = np.where(device["name"] == "", device["kind"], device["name"].astype(object))
    labels[graph.last] = END_OF_RUN
    pause = "what was left out" if trace.left_out else PAUSE
    labels[(graph.column("kind") == OPAQUE) & (graph.column("call") == NONE) & (labels == "")] = pause
    joins = graph.after[graph.column("joining")[graph.after["step"]] > 0]
    labels[joins["step"]] = labels[joins["earlier"]].to_numpy()
    return labels.where(labels != "").groupby(graph.column("lane")).bfill().fillna(UNKNOWN_PLACE).to_numpy()


def _with_stalls(pieces: pd.DataFrame, stall_ns: np.ndarray) -> pd.DataFrame:
    """Splits off each call's time without a CPU. The trace does not say when that was, so it goes last."""
    cut = np.maximum(pieces["end_ns"] - stall_ns[pieces["step"]].astype(np.int64), pieces["start_ns"])
    has_stall = pieces["inside"] & (cut < pieces["end_ns"])
    running = pieces.assign(end_ns=cut.where(has_stall, pieces["end_ns"]), stalled=False)
    stalled = pieces.assign(start_ns=cut, stalled=True)[has_stall]
    return pd.concat([running, stalled]).sort_index(kind="stable", ignore_index=True)


def _by_account(graph: Graph, analysis: Analysis, pieces: pd.DataFrame) -> pd.DataFrame:
    """Without what is not of the run. Where the account has a class that the steps lack, it is the cause."""
    activity, trace = graph.evidence.activity, graph.trace
    axis = activity.axis
    start, end = (axis.at(pieces["rank"], pieces[edge]) for edge in ("start_ns", "end_ns"))
    left = activity.run if len(trace.unselected) else ~axis.intervals(trace.pauses)
    classes: dict[str | None, Intervals] = {
        COMPUTE: activity.threads.work,
        "off-cpu": axis.intervals(analysis.aside_of("off_cpu")),
        "idle": axis.intervals(analysis.aside_of("idle")),
        None: left,
    }
    parts = []
    for cause, time in classes.items():
        row, *edges = (time & left).cut(start, end)
        part = pieces.iloc[row].assign(**axis.table(*edges).to_dict("list"))
        parts.append(part.assign(cause=cause) if cause else part)
        left -= time
    return pd.concat([part for part in parts if len(part)] or parts).sort_values(
        "start_ns", ignore_index=True
    )


def critical_path(graph: Graph, fitted: Fitted, analysis: Analysis) -> CriticalPath:
    """Compute is named after the call that ends it."""
    pieces = _with_stalls(_walk(graph, fitted.model.protocols), fitted.stall_ns)
    # Clocks of a GPU and its host can disagree by a little.
    end = pieces["end_ns"].cummax()
    pieces = pieces.assign(start_ns=end.shift(fill_value=pieces["start_ns"].iat[0]), end_ns=end)
    pieces = pieces[pieces["end_ns"] > pieces["start_ns"]]
    step = pieces["step"].to_numpy()
    on_gpu = (graph.column("work") != NONE)[step] | (graph.column("device_call") != NONE)[step]
    before = np.where(pieces["handed_over"] & on_gpu, "gpu-launch", COMPUTE)
    before = np.where(np.isin(step, graph.first), "start-up", before)
    inside = np.where(pieces["stalled"], "off-cpu", _causes(graph, analysis.costs["cause"])[step])
    lane = graph.column("lane")[step]
    table = pd.DataFrame(
        {
            "rank": graph.column("rank")[step],
            "lane": np.where(lane < len(graph.trace.lanes), lane, NONE),
            "start_ns": pieces["start_ns"].to_numpy(),
            "end_ns": pieces["end_ns"].to_numpy(),
            "cause": np.where(pieces["inside"], inside, before),
            "site": np.where(np.isin(step, graph.first), "MPI_Init", _places(graph)[step]),
        }
    )
    return CriticalPath(_by_account(graph, analysis, table))
