"""What overlaptrace's own archives add to OTF2's events, so that an import gives the trace back."""

CREATOR = "overlaptrace"
# Properties of the archive.
GAPS, LACKS_FAILED_POLLS = "OVERLAPTRACE::GAPS", "OVERLAPTRACE::LACKS_FAILED_POLLS"
UNKNOWN_HOST = "unknown"
# The name of an intercommunicator's one group. A trace does not say where its first group ends.
BOTH_GROUPS = "both groups"
# The communicator that stands in for one that is unknown.
ALL_RANKS = "all ranks"
# Before the name of a thread, for the location that has its sampled frames.
SAMPLED = "Python stack, "
# Of an Enter. `stack` is a calling context and `stream` a location; the others are whole numbers.
ATTRIBUTES = {
    "stack": "where the call was made",
    "polls": "failed polls folded into this call",
    "polls_span_ns": "from the first poll's entry to the last one's exit",
    "polls_busy_ns": "inside the polls",
    "polls_longest_ns": "inside the longest poll",
    "polls_spin_ns": "in gaps between the polls that were too short to hold work",
    "probed_ns": "since the matched probe that took this call's message",
    "bytes": "copied or set",
    "correlation": "the same for GPU work and the call that launched it",
    "call_kind": "a position in the kinds of overlaptrace's table device_calls",
    "awaited": "the correlation of the call that recorded the awaited event",
    "stream": "that the call syncs, holds back or records an event on",
}
