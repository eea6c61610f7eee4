"""The findings. Each is one module with a Rule, listed here; see rule.py."""

from overlaptrace.analysis.findings import (
    blocking_start,
    blocking_test,
    deferred_start,
    early_sync,
    file_io,
    host_staging,
    incast,
    lateness,
    no_overlap_window,
    serialized_messages,
    sleeping_poll,
    stalled_transfer,
)

# Among findings of equal cost, the earlier comes first.
RULES = (
    blocking_test.RULE,
    blocking_start.RULE,
    deferred_start.RULE,
    stalled_transfer.RULE,
    serialized_messages.RULE,
    incast.RULE,
    no_overlap_window.RULE,
    lateness.LATE_SENDER,
    lateness.LATE_RECEIVER,
    lateness.LATE_ARRIVAL,
    sleeping_poll.RULE,
    host_staging.RULE,
    early_sync.RULE,
    file_io.RULE,
)
KINDS = tuple(rule.kind for rule in RULES)
