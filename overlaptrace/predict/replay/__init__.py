"""Runs the graph under a model. No recorded wait goes in: every one comes out of the simulation.

lanes.c takes each thread and stream through its steps, traffic.c has the protocols, flows.c shares out links
and cores, and clock.h orders the events.
"""

import numpy as np

from overlaptrace import native
from overlaptrace.errors import Inconclusive
from overlaptrace.predict.graph import Graph, Times
from overlaptrace.predict.model import Model
from overlaptrace.units import format_ranks


def simulate(graph: Graph, model: Model) -> dict[str, np.ndarray]:
    """The `start` and `end` of each step, or NaN if it would never come, and the `event_count`."""
    return native.run(
        "replay",
        graph=graph,
        steps=graph.steps,
        after=graph.after,
        model=model,
        protocols=model.protocols,
        network=model.network,
        within_host=model.within_host,
    )


def replay(graph: Graph, model: Model) -> Times:
    done = simulate(graph, model)
    times = Times(done["start"], done["end"])
    if (stuck := np.isnan(times.end)).any():
        ranks = format_ranks(np.unique(graph.steps.rank[stuck]).tolist())
        raise Inconclusive(
            f"cannot replay this trace: {ranks} would wait for ever. Its messages were probably matched in "
            "another order than the library used, as can happen between threads."
        )
    return times
