"""What was seen of each receive's bytes: when they landed, and in which calls."""

from dataclasses import dataclass

import numpy as np

from overlaptrace.analysis.activity import Activity
from overlaptrace.trace import NONE, Trace

# With fewer changed words than this, a receive counts as unobserved.
FEWEST_WORDS = 4


@dataclass(frozen=True)
class Sightings:
    """A value for each row of Trace.operations, meaningful where `observed`. Times are on the axis."""

    observed: np.ndarray
    on_device: np.ndarray  # seen as copies on a GPU, whose times are exact; see device_sightings.py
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


def sightings(trace: Trace, activity: Activity) -> Sightings:
    landings, count = trace.landings, len(trace.operations)
    operation, words = landings["operation"].to_numpy(), landings["words"].to_numpy()
    rank = trace.operations["rank"].to_numpy()[operation]
    since, seen = activity.axis.at(rank, landings["since_ns"]), activity.axis.at(rank, landings["seen_ns"])

    call = activity.call_at(seen)
    in_call = (call != NONE) & (2 * activity.in_calls().within(since, seen) >= seen - since)
    in_post = in_call & np.r_[(trace.calls["role"] == "post").to_numpy(), False][call]
    # Looks can skip a buffer, so the interval may reach back over earlier calls.
    call_start = np.r_[activity.call_start, 0][call]
    in_one_call = in_call & (call_start - since <= 0.1 * (seen - since) + 5000)

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(operation, values, count)

    def extreme(reduce: np.ufunc, values: np.ndarray, otherwise: int) -> np.ndarray:
        result = np.full(count, otherwise, np.int64)
        reduce.at(result, operation, values)
        return result

    changed, never = total(words), np.iinfo(np.int64).max
    own_call = np.where(in_one_call, call, NONE)
    carrier = extreme(np.maximum, own_call, NONE)
    follows = np.r_[False, operation[1:] == operation[:-1]][: len(operation)]
    stalled = np.where(follows, activity.work.within(np.roll(seen, 1), since), 0)
    watched = trace.operations["watched_words"].to_numpy()
    reach = extreme(np.maximum, landings["last_word"].to_numpy(), 0) - extreme(
        np.minimum, landings["first_word"].to_numpy(), 127
    )
    moved_data = np.zeros(len(trace.calls), bool)
    moved_data[call[in_call]] = True
    return Sightings(
        observed=(changed >= FEWEST_WORDS) & (watched > 0),
        on_device=np.zeros(count, bool),
        end_to_end=reach >= 0.6 * watched,
        start=extreme(np.minimum, since, never),
        end=extreme(np.maximum, seen, 0),
        in_posts=total(words * in_post) / np.maximum(changed, 1),
        in_later_calls=total(words * (in_call & ~in_post)) / np.maximum(changed, 1),
        between_calls=total(words * ~in_call) / np.maximum(changed, 1),
        carrier=np.where(extreme(np.minimum, own_call, never) == carrier, carrier, NONE),
        stalled_ns=total(stalled),
        resumed=extreme(np.minimum, np.where(stalled > 0, since, never), never),
        moved_data=moved_data,
    )
