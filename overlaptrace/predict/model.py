"""Everything that a replay needs besides the graph. A scenario is a model with something changed."""

import math
from dataclasses import dataclass

import numpy as np

# The share of an Ethernet link's line rate that is TCP's payload, at the usual 1,500 bytes a packet.
TCP_PAYLOAD = 1448 / 1514


@dataclass(frozen=True)
class Defaults:
    """What a trace seldom shows. A prediction takes the usual values, and its range tries others."""

    # These two are those of Linux's TCP at its default settings.
    buffer_bytes: float = 3 << 20
    socket_copy_ns_per_byte: float = 0.4
    # It holds where the trace shows no send that was held back or went ahead.
    eager_limit: int = 8 << 10
    # Whether the work after a successful Test, up to the next MPI call, could have gone on without the data.
    work_goes_on: bool = True


USUAL = Defaults()
HOPEFUL = Defaults(USUAL.buffer_bytes * 1.5, USUAL.socket_copy_ns_per_byte / 2, 64 << 10)
WARY = Defaults(USUAL.buffer_bytes / 2, USUAL.socket_copy_ns_per_byte * 2, 4 << 10, work_goes_on=False)


@dataclass(frozen=True)
class Link:
    latency_ns: float = 0.0  # from the start of a small send until the message can be received
    ns_per_byte: float = 0.0
    # What a connection moves after either end has left MPI.
    buffer_bytes: float = math.inf
    latency_source: str = "none"
    bandwidth_source: str = "none"
    # How far small messages can get ahead of the rate, as a shaper lets them.
    burst_bytes: float = 0.0


@dataclass(frozen=True)
class Protocols:
    """A value for each row of Trace.operations; both ends of a message have the same."""

    eager: np.ndarray  # its bytes leave before the receive is posted
    # They move without the receiver being in MPI: inside the posts, by a progress thread, or by hardware.
    unattended: np.ndarray
    in_posts: np.ndarray
    needs_sender: np.ndarray  # they move only while the sender is in MPI too
    returns_early: np.ndarray  # the send is done once the network's buffer holds the rest of its bytes
    # Its rank must call MPI again after the post, or its peers cannot finish.
    needs_attention: np.ndarray


@dataclass(frozen=True, eq=False)
class Model:
    within_host: Link  # its time for bytes is in `copy_ns`
    network: Link
    host: np.ndarray  # a number for each rank; the ranks of a host share one link in each direction

    # For each step.
    gap_ns: np.ndarray
    gap_progresses: np.ndarray  # MPI gets progress all through the gap
    cost_ns: np.ndarray  # the step's own time, which comes after any waiting
    lost_ns: np.ndarray  # the part of that which went to a nap, or to the lack of a core
    after_step: np.ndarray  # for each row of Graph.after: the step that waits, or NONE
    after_lag_ns: np.ndarray  # and how long after the earlier step

    # For each row of Trace.operations.
    protocols: Protocols
    on_network: np.ndarray
    wire_bytes: np.ndarray
    rounds: np.ndarray  # how many latencies a collective takes
    copy_ns: np.ndarray  # of its own rank's core
    copy_off_core: np.ndarray  # the copy takes that time, but another core or a DMA engine makes it
    progresses: np.ndarray  # it moves whether or not its rank is in MPI
    post_step: np.ndarray
    awaited_in: np.ndarray  # the step that waits for it, or NONE
    awaited_before: np.ndarray  # the step that cannot start without it, or NONE
