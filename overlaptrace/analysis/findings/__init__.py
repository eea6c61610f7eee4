"""The findings: each is one module, and RULES or DEVICE_RULES lists them."""

from overlaptrace.analysis.findings import (
    blocking_start,
    blocking_test,
    deferred_start,
    early_sync,
    host_staging,
    incast,
    lateness,
    no_overlap_window,
    serialized_messages,
    sleeping_poll,
    stalled_transfer,
)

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
)
DEVICE_RULES = (host_staging.RULE, early_sync.RULE)
# It is about calls, not operations; see analysis/file_io.py.
FILE_IO = "file-io"
KINDS = (*(rule.kind for rule in RULES), *(rule.kind for rule in DEVICE_RULES), FILE_IO)
