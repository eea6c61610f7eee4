"""What was seen of each receive's bytes: when they landed, and in which calls."""

from dataclasses import dataclass

import numpy as np

from overlaptrace import native
from overlaptrace.analysis import thresholds
from overlaptrace.analysis.activity import Activity
from overlaptrace.trace import Trace


@dataclass(frozen=True)
class Landings:
    """A value for each row of Trace.operations, meaningful where `observed`. Times are on the axis."""

    observed: np.ndarray
    on_device: np.ndarray  # seen as copies on a GPU, whose times are exact; see device_landings.py
    end_to_end: np.ndarray  # words changed near both ends of the message
    start: np.ndarray  # the last look before anything had landed
    end: np.ndarray  # the look that saw the last change
    # Shares of the changed words, which add up to 1.
    in_posts: np.ndarray
    in_later_calls: np.ndarray
    between_calls: np.ndarray
    carrier: np.ndarray  # the one call in which all of them landed, or NONE
    stalled_ns: np.ndarray  # work between two landings
    resumed: np.ndarray  # when landing went on after the first such work
    # For each row of Trace.calls.
    moved_data: np.ndarray


def landings(trace: Trace, activity: Activity) -> Landings:
    arrays = trace.arrays
    found = native.run(
        "landings_of_receives",
        axis=activity.axis,
        thresholds=thresholds,
        calls=arrays.calls,
        operations=arrays.operations,
        activity=activity,
        looks=arrays.landings,
        in_calls=activity.in_calls,
        work=activity.work,
    )
    return Landings(**found["landed"], moved_data=found["moved_data"])
