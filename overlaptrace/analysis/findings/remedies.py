"""How to get a transfer moving, for this MPI and this transport."""

import numpy as np

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.findings.rule import mostly
from overlaptrace.team.statistics import total


def on_one_host(evidence: Evidence, rows: np.ndarray) -> bool:
    weight, crosses = evidence.exposure.weight, evidence.life.inter_node[rows]
    between, within = total(evidence.team, weight[rows[crosses]], weight[rows[~crosses]])
    return between < within


def make_progress(evidence: Evidence, rows: np.ndarray) -> str:
    library = evidence.library
    if library.has_progress_thread:
        return "The progress thread is on but did not keep up: give each rank's a core of its own."
    if on_one_host(evidence, rows):
        # More Tests would only move the copy: it runs on the rank's own core either way.
        if library.progress_thread:
            return (
                "The rank's own core makes this copy. "
                f"Give each rank a spare core and set {library.progress_thread}."
            )
        return (
            f"The rank's own core makes this copy, and {library.name or 'this MPI'} has no progress "
            "thread for it. Wait in a helper thread on a spare core, or share the data through "
            "MPI_Win_allocate_shared."
        )
    over_tcp = mostly(evidence, evidence.movement.through_kernel[rows])
    setting = library.progress_thread or (library.tcp_progress_thread if over_tcp else "")
    otherwise = f", or give each rank a spare core and set {setting}" if setting else ""
    return f"Call MPI_Test on the requests often during the compute, on both sides{otherwise}."
