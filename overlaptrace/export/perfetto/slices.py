"""What one window adds to a Perfetto file. Each slice of the trace is in exactly one window."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.selection import Selected
from overlaptrace.arrays import firsts_of
from overlaptrace.export.cut import Cut
from overlaptrace.export.perfetto.writer import Parts, Texts
from overlaptrace.render.timeline.phases import PHASES, POSTED, request_phases
from overlaptrace.render.timeline.strip import strip_table
from overlaptrace.trace import NONE, Trace
from overlaptrace.trace.window import Window

_CALL_COLUMNS = "rank lane function site start_ns end_ns count busy_ns cpu_ns open"
_REQUEST_COLUMNS = "rank kind function state comm peer tag bytes"
# This bit keeps the flows of messages apart from those that Writer counts.
_MESSAGE_FLOW = 1 << 62


@dataclass(frozen=True)
class Slices:
    """The tables have the margins' rows too, which spares a copy. `is_own` flags those to write."""

    lanes: np.ndarray  # their names
    sites: list[str]
    strip: pd.DataFrame
    regions: pd.DataFrame
    calls: pd.DataFrame
    device_calls: pd.DataFrame
    device_work: pd.DataFrame
    requests: pd.DataFrame  # with site, flow, and first_part and end_part among `phases`
    phases: Parts


def _lane_names(trace: Trace) -> np.ndarray:
    lanes = trace.lanes
    names = lanes["name"].where(lanes["name"] != "", lanes["kind"].astype(str))
    # Tracks of one name would be shown as one.
    repeat = names.groupby([lanes["rank"], names]).cumcount()
    return np.asarray(names.where(repeat == 0, names + " (" + (repeat + 1).astype(str) + ")"), object)


def _between_edges(strip: pd.DataFrame, window: Window, ends: tuple[int, int]) -> pd.DataFrame:
    """Only a window knows how its time was spent, so these slices are cut where two windows meet."""
    start, end = (strip[edge].to_numpy() for edge in ("start_ns", "end_ns"))
    start = np.maximum(start, window.start_ns) if window.start_ns > ends[0] else start
    end = np.minimum(end, window.end_ns) if window.end_ns <= ends[1] else end
    return strip.assign(start_ns=start, end_ns=end, is_own=end > start)


def _message_flows(cut: Cut, window: Window) -> np.ndarray:
    """For each operation, or 0. Between windows, each end works it out from what names the message."""
    operations, partner = cut.trace.arrays.operations, cut.trace.arrays.operations.partner
    is_send, is_receive = (operations.has("kind", kind) for kind in ("send", "receive"))
    is_arrival = is_receive & ~operations.has("state", "pending")
    has_flow = (partner != NONE) & (is_arrival | (is_send & is_arrival[partner]))
    if window.places is None:
        return (np.where(is_send, np.arange(len(partner)), partner) | _MESSAGE_FLOW) * has_flow
    # The other end of one that is alone here may lie beyond the margin.
    places = cut.kept_operations(window.places)
    is_alone = cut.kept_operations(window.trace.operations["partner"] == NONE) & (places != NONE)
    has_flow |= is_alone & (is_send | is_arrival) & ~operations.has("state", "cancelled", "failed")
    rank, peer, comm, tag = operations.rank, operations.peer, operations.comm, operations.tag
    name = np.zeros(len(partner), np.uint64)
    for part in (np.where(is_send, rank, peer), np.where(is_send, peer, rank), comm, tag, places):
        name = pd.util.hash_array(name + part.astype(np.uint64) + np.uint64(1))
    return (name.view(np.int64) | _MESSAGE_FLOW) * has_flow


def _phase_parts(phases: pd.DataFrame) -> Parts:
    code = phases["phase"].to_numpy(np.int8) + len(PHASES) * phases["observed"].to_numpy(np.int8)
    code[phases["phase"].to_numpy() == POSTED] = NONE
    names = Texts(code, [*(f"{phase} (inferred)" for phase in PHASES), *PHASES])
    # Converted here once, or the compiled loop would have it done for every piece.
    start, end = (np.ascontiguousarray(phases[edge], np.int64) for edge in ("start_ns", "end_ns"))
    return Parts(start, end, names)


def _requests(evidence: Evidence, cut: Cut, phases: pd.DataFrame) -> pd.DataFrame:
    """The window that owns a request knows its phases best."""
    operations = cut.trace.operations
    first_part = firsts_of(np.bincount(phases["operation"], minlength=len(operations)))
    requests = operations[_REQUEST_COLUMNS.split()].assign(
        start_ns=operations["post_ns"],
        end_ns=operations["complete_ns"],
        site=np.hstack((cut.trace.calls["site"], np.int32(NONE)))[operations["post_call"]],
        flow=_message_flows(cut, evidence.window),
        first_part=first_part[:-1],
        end_part=first_part[1:],
        is_own=cut.kept_operations(evidence.owned),
    )
    return cut.selected.shortened(requests)


def slices_of(selected: Selected, ends: tuple[int, int], evidence: Evidence) -> Slices:
    """`ends` are the first and the last instant of what is selected."""
    window, cut = evidence.window, Cut(evidence.trace, selected)
    trace, phases = cut.trace, request_phases(evidence)
    strip, phases = cut.timed(strip_table(evidence, phases)), cut.of_operations(phases)

    def starting_here(table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(is_own=window.holds(table["start_ns"].to_numpy().clip(*ends)))

    return Slices(
        lanes=_lane_names(trace),
        sites=trace.sites["label"].tolist(),
        strip=_between_edges(strip, window, ends),
        regions=starting_here(trace.regions),
        calls=starting_here(trace.calls[_CALL_COLUMNS.split()]),
        device_calls=starting_here(trace.device_calls),
        device_work=starting_here(trace.device_work),
        requests=_requests(evidence, cut, phases),
        phases=_phase_parts(phases),
    )
