"""Where each operation's bytes go: over which hosts' links, and in how many rounds."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from overlaptrace.predict.graph import COLLECTIVE, Graph
from overlaptrace.trace import NONE


@dataclass(frozen=True)
class Routes:
    host: np.ndarray  # a number for each rank; the ranks of a host share one link in each direction
    # For each row of Trace.operations.
    on_network: np.ndarray
    rounds: np.ndarray  # how many latencies a collective takes
    wire_bytes: np.ndarray


def traced_hosts(graph: Graph) -> np.ndarray:
    """A rank on an unknown host has it to itself."""
    known = np.full(int(graph.trace.ranks["rank"].max()) + 1, NONE)
    numbers = graph.trace.host_numbers[: len(known)]
    known[: len(numbers)] = numbers
    return np.where(known != NONE, known, len(known) + np.arange(len(known)))


def routes(graph: Graph, host: np.ndarray, on_network: np.ndarray) -> Routes:
    evidence = graph.evidence
    rounds, wire_bytes = np.ones(len(graph.role)), evidence.movement.volume.astype(float)
    rows = np.flatnonzero(graph.role == COLLECTIVE)
    number, rank = evidence.column("collective")[rows], evidence.column("rank")[rows]
    function = evidence.trace.operations["function"].iloc[rows].astype(str)
    direct, own_data = (
        function.str.contains(pattern, case=False).to_numpy(bool)
        for pattern in ("neighbor", "neighbor|alltoall|scatter|_i?gather")
    )
    party = pd.Series(np.where(on_network[rows], host[rank], rank))
    tree_depth = np.ceil(np.log2(party.groupby(number).transform("nunique").to_numpy(float)))
    rounds[rows] = np.where(direct, np.minimum(tree_depth, 1), tree_depth)
    # Data that a host's ranks have in common crosses its link once.
    wire_bytes[rows] /= np.where(own_data, 1, party.groupby([number, party]).transform("size"))
    return Routes(host, on_network, rounds, wire_bytes)
