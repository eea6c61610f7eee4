"""Time that a call lost because the system took a CPU away. No model derives it, so it is kept like work."""

import numpy as np
import pandas as pd

from overlaptrace.predict.graph import COLLECTIVE, Graph
from overlaptrace.predict.releases import Releases
from overlaptrace.predict.steps import WAIT
from overlaptrace.trace import NONE


def _of_peers(graph: Graph, stall_ns: np.ndarray) -> np.ndarray:
    """For each step: the longest stall among the steps that complete the other ends of its operations."""
    at_completion = np.r_[stall_ns, 0][graph.complete_step]
    elsewhere = np.where(graph.needs >= 0, at_completion[np.maximum(graph.needs, 0)], 0)
    members = np.flatnonzero(graph.role == COLLECTIVE)
    number = graph.evidence.column("collective")[members]
    elsewhere[members] = pd.Series(at_completion[members]).groupby(number).transform("max")
    longest = np.zeros(len(stall_ns) + 1)
    np.maximum.at(longest, graph.complete_step, elsewhere * (graph.needs != NONE))
    return longest[:-1]


def stalls(graph: Graph, released: Releases) -> np.ndarray:
    """For each step. A library may sleep while it waits, for a peer or for a network: that is no stall."""
    times, waits = graph.recorded, graph.column("kind") == WAIT
    waited, tail = released.tail_start - times.start, times.end - released.tail_start
    on_one_host = waits & ~graph.awaits(graph.evidence.life.inter_node)
    own = np.clip(graph.column("off_cpu") - waited, 0, tail) * on_one_host
    if not own.any():
        return own
    line = [graph.column("rank"), graph.column("site"), waits]
    excess = np.maximum(tail - pd.Series(tail - own).groupby(line).transform("median").to_numpy(), 0)
    return np.maximum(own, np.minimum(_of_peers(graph, own), excess) * on_one_host)
