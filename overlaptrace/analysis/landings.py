"""What was seen of each receive's bytes: when they landed, and in which calls."""

from dataclasses import dataclass

import numpy as np

from overlaptrace.analysis.activity import Activity
from overlaptrace.analysis.thresholds import FEWEST_WORDS
from overlaptrace.arrays import distinct, flags_at, is_one_of, scattered, starts_run
from overlaptrace.arrays.intervals import NEVER
from overlaptrace.trace import NONE, Trace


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
    looks, count = trace.landings, len(trace.operations)
    operation, words = looks["operation"].to_numpy(), looks["words"].to_numpy()
    rank = trace.operations["rank"].to_numpy()[operation]
    since, seen = activity.axis.at(rank, looks["since_ns"]), activity.axis.at(rank, looks["seen_ns"])

    call = activity.call_at(seen)
    in_call = (call != NONE) & (2 * activity.in_calls().within(since, seen) >= seen - since)
    in_post = in_call & np.append(is_one_of(trace.calls["role"], ["post"]), False)[call]
    # Looks can skip a buffer, so the interval may reach back over earlier calls.
    call_start = np.append(activity.call_start, 0)[call]
    own_call = np.where(in_call & (call_start - since <= 0.1 * (seen - since) + 5000), call, NONE)
    stalled = np.zeros(len(operation), np.int64)
    later = np.flatnonzero(~starts_run(operation))
    stalled[later] = activity.work.within(seen[later - 1], since[later])

    # Few operations have landings, so the sums are over those only.
    rows = distinct(operation)
    slot = scattered(rows, np.arange(len(rows)), count)[operation]

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(slot, values, len(rows)).astype(float, copy=False)

    def extreme(reduce: np.ufunc, values: np.ndarray, otherwise: int) -> np.ndarray:
        result = np.full(len(rows), otherwise, np.int64)
        reduce.at(result, slot, values.astype(np.int64, copy=False))
        return result

    def spread(values: np.ndarray, otherwise: int = 0) -> np.ndarray:
        return scattered(rows, values, count, otherwise)

    changed = total(words)
    carrier = extreme(np.maximum, own_call, NONE)
    carrier[extreme(np.minimum, own_call, NEVER) != carrier] = NONE
    watched = trace.operations["watched_words"].to_numpy()[rows]
    reach = extreme(np.maximum, looks["last_word"].to_numpy(), 0) - extreme(
        np.minimum, looks["first_word"].to_numpy(), 127
    )
    return Landings(
        observed=spread((changed >= FEWEST_WORDS) & (watched > 0)),
        on_device=np.zeros(count, bool),
        end_to_end=spread(reach >= 0.6 * watched),
        start=spread(extreme(np.minimum, since, NEVER), NEVER),
        end=spread(extreme(np.maximum, seen, 0)),
        in_posts=spread(total(words * in_post) / np.maximum(changed, 1)),
        in_later_calls=spread(total(words * (in_call & ~in_post)) / np.maximum(changed, 1)),
        between_calls=spread(total(words * ~in_call) / np.maximum(changed, 1)),
        carrier=spread(carrier.astype(np.int32), NONE),
        stalled_ns=spread(total(stalled)),
        resumed=spread(extreme(np.minimum, np.where(stalled > 0, since, NEVER), NEVER), NEVER),
        moved_data=flags_at(call[in_call], len(trace.calls)),
    )
