"""What a trace seldom shows. A prediction takes the usual values, and its range tries others."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Priors:
    # These two are those of Linux's TCP at its default settings.
    buffer_bytes: float = 3 << 20
    socket_copy_ns_per_byte: float = 0.4
    # It holds where the trace shows no send that was held back or went ahead.
    eager_limit: int = 8 << 10
    # Whether the work after a successful Test, up to the next MPI call, could have gone on without the data.
    work_goes_on: bool = True


USUAL = Priors()
HOPEFUL = Priors(USUAL.buffer_bytes * 1.5, USUAL.socket_copy_ns_per_byte / 2, 64 << 10)
WARY = Priors(USUAL.buffer_bytes / 2, USUAL.socket_copy_ns_per_byte * 2, 4 << 10, work_goes_on=False)
