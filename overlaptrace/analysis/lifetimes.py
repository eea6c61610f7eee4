"""When each operation could move: from the moment that its peers had posted too, until it completed."""

from dataclasses import dataclass

import numpy as np

from overlaptrace.analysis.activity import Activity
from overlaptrace.analysis.peers import Peers
from overlaptrace.arrays import is_one_of
from overlaptrace.team.routes import Lookup
from overlaptrace.trace import NONE, Trace

# The recorder watches receives from this size up.
LARGE_BYTES = 16 << 10
SIZE_CLASSES = 33


def size_class(size: np.ndarray) -> np.ndarray:
    """0 for no data, else n for sizes from 4 ** (n - 1) to under 4 ** n."""
    return (np.frexp(size)[1] + 1) // 2


@dataclass(frozen=True)
class Lifetimes:
    """A value for each row of Trace.operations. Times are on the axis, at the operation's own rank."""

    is_send: np.ndarray
    is_receive: np.ndarray
    is_collective: np.ndarray
    communicates: np.ndarray  # selected; not file access, nor cancelled or failed
    selected: np.ndarray  # posted or completed in the selected part of the trace
    nonblocking: np.ndarray
    inter_node: np.ndarray
    size: np.ndarray  # bytes, in the larger direction
    # These two are rows of the whole trace, which one block of it may not hold.
    partner: np.ndarray  # of a send or a receive
    awaited: np.ndarray  # the peer's operation that was posted last, if after this one
    post: np.ndarray
    posted: np.ndarray  # the end of the posting call
    peer_post: np.ndarray  # of `awaited`
    ready: np.ndarray
    last_call: np.ndarray  # the start of the completing call
    complete: np.ndarray
    of_partner: Lookup  # given any column, its value at each operation's partner

    @property
    def size_class(self) -> np.ndarray:
        return size_class(self.size)


def _inter_node(trace: Trace) -> np.ndarray:
    operations = trace.operations
    host, cross_node = (
        np.append(trace.host_numbers, np.int32(NONE)),
        trace.communicators["cross_node"].to_numpy(),
    )
    if len(host) == 1 or (not trace.host_numbers.any() and not cross_node.any()):
        return np.zeros(len(operations), bool)
    own, other = host.take(operations["rank"].to_numpy()), host.take(operations["peer"].to_numpy())
    cross_node = np.append(cross_node, False).take(operations["comm"].to_numpy())
    return np.where(
        (operations["kind"] == "collective").to_numpy() | (other == NONE), cross_node, own != other
    )


def lifetimes(trace: Trace, activity: Activity, peers: Peers) -> Lifetimes:
    operations = trace.operations
    kind, state, rank = operations["kind"], operations["state"], operations["rank"].to_numpy()
    post_call, complete_call = operations["post_call"].to_numpy(), operations["complete_call"].to_numpy()
    post_ns, partner = operations["post_ns"].to_numpy(), operations["partner"].to_numpy()
    is_send, is_receive = (kind == "send").to_numpy(), (kind == "receive").to_numpy()
    is_collective = (kind == "collective").to_numpy()
    size = np.maximum(operations["bytes"].to_numpy(), operations["bytes_received"].to_numpy())

    post, complete = activity.axis.at(rank, post_ns), activity.axis.at(rank, operations["complete_ns"])
    posted = np.minimum(activity.call_end.take(post_call), complete)
    last_call = np.clip(
        np.where(complete_call != NONE, activity.call_start.take(complete_call), complete), post, complete
    )
    peer_post = post + peers.delay_ns
    ready = np.maximum(peer_post, post)
    # A small send is usually buffered. It held its call up only if that ended soon after the receive came.
    unheld = is_send & (size < LARGE_BYTES) & (complete - ready > ready - last_call)
    awaited, ready = np.where(unheld, NONE, peers.awaited), np.where(unheld, post, ready)
    never_met = (
        (state == "pending").to_numpy()
        & (partner == NONE)
        & is_one_of(kind, ["send", "receive", "probe", "collective"])
    )
    selected = np.ones(len(post), bool)
    if not trace.unselected.empty:
        selected = activity.run.within(post, posted) + activity.run.within(last_call, complete) > 0
    return Lifetimes(
        is_send=is_send,
        is_receive=is_receive,
        is_collective=is_collective,
        communicates=~is_one_of(kind, ["io", "other"])
        & ~is_one_of(state, ["cancelled", "failed"])
        & selected,
        selected=selected,
        nonblocking=post_call != complete_call,
        inter_node=_inter_node(trace),
        size=np.where((kind == "probe").to_numpy(), 0, size),
        partner=peers.partner,
        awaited=awaited,
        post=post,
        posted=posted,
        peer_post=peer_post,
        ready=np.where(never_met, complete, ready),
        last_call=last_call,
        complete=complete,
        of_partner=peers.of_partner,
    )
