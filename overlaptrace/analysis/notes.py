"""What the reader should know about the figures: what is unknown, and which option would settle it."""

import numpy as np

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.overlap import WIDEST_BOUNDS
from overlaptrace.analysis.results import Overlap
from overlaptrace.trace import NONE
from overlaptrace.units import format_ranks


def notes(evidence: Evidence, overlap: Overlap) -> tuple[str, ...]:
    trace, life = evidence.trace, evidence.life
    found = []
    width = (overlap.hidden_high or 0) - (overlap.hidden_low or 0)
    if width > WIDEST_BOUNDS and trace.complete and trace.links.empty:
        found.append("The bounds on hidden overlap are too wide for one figure. --calibrate narrows them.")

    receives = evidence.large_request & life.is_receive
    unseen = receives & ~evidence.seen.observed
    if life.size[unseen].sum() > life.size[receives].sum() / 2:
        if trace.watch == "off":
            reason = "Buffers were not watched. --watch read would observe them."
        elif (evidence.column("watched_words")[unseen] > 0).mean() < 0.5:
            reason = "The buffers could not be watched: they may be GPU memory, or their datatype is unusual."
        elif trace.watch == "read":
            reason = "The received data mostly equalled what the buffers held. --watch mark would observe it."
        else:
            reason = "The messages filled too little of their buffers to be observed."
        found.append(f"Progress is inferred from timing. {reason}")

    if len(adrift := trace.ranks["rank"][trace.ranks["clock_error_ns"].isna()]):
        found.append(
            f"No two-way traffic ties the clock of {format_ranks(adrift.tolist())} to the others, "
            "so waiting and transfer may be confused there. --calibrate ties it."
        )
    if evidence.exposure.beside_compute_ns.sum() > evidence.exposure.transfer_ns.sum():
        found.append(
            "Calls on other threads count as hidden while the main thread is outside MPI, even if idle."
        )
    if trace.ranks["world"].nunique() > 1 and np.any(
        (life.is_send | life.is_receive) & (evidence.column("peer") == NONE)
    ):
        found.append("Messages between different MPI worlds are recorded, but not matched.")
    return tuple(found)
