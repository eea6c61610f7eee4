"""A stretch of time of all ranks: what one task of the analysis works on."""

from dataclasses import dataclass

import numpy as np

from overlaptrace.trace import Trace

# Later than any time of a trace, and safe to subtract from.
FOREVER = 2**61


@dataclass(frozen=True)
class Window:
    """A whole trace is its own only window."""

    # The stretch, a margin on either side, and both ends of every operation in those. The time between
    # the records that it holds is a pause.
    trace: Trace
    # It answers for this time, and for the operations that end in it.
    start_ns: int = -FOREVER
    end_ns: int = FOREVER
    horizon_ns: int = FOREVER  # the end of the margin; a peer that it lacks has not posted by then
    # For each operation, its place in its channel, or NONE. With the envelope, that names a message in
    # all windows. None for a whole trace.
    places: np.ndarray | None = None

    def holds(self, time_ns: np.ndarray) -> np.ndarray:
        return (time_ns >= self.start_ns) & (time_ns < self.end_ns)
