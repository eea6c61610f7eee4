"""How the library moved each message, as far as the trace shows: eagerly or not, and with whose help."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from overlaptrace.analysis.links import SLOWEST_COPY
from overlaptrace.predict.graph import COLLECTIVE, RECEIVE, SEND, Graph
from overlaptrace.predict.releases import ANY_CALL, WAITING, next_call
from overlaptrace.predict.steps import WAIT
from overlaptrace.trace import NONE, SCOPES

# Longer than this, beyond the time for its bytes, a call was waiting.
PLAINLY_WAITING_NS = 50_000
# A send that ends this share of its transfer before its receive does not wait for delivery.
EARLY_SHARE = 0.1
# A post that fills a socket's buffer takes at least this long for each of its first bytes, and this many.
SOCKET_FILL_NS_PER_BYTE, SOCKET_FILL_BYTES = 0.04, 1 << 20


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


def _mostly(group: np.ndarray, pro: np.ndarray, contra: np.ndarray) -> np.ndarray:
    return (np.bincount(group, pro) > np.bincount(group, contra))[group]


def like_operations(graph: Graph, rows: np.ndarray, *more: np.ndarray) -> np.ndarray:
    """The same number for operations of one line, size class and scope."""
    life, post = graph.evidence.life, graph.post_step[rows]
    keys = [graph.column("site")[post], life.size_class[rows], life.inter_node[rows], graph.role[rows], *more]
    return pd.DataFrame(dict(enumerate(keys))).groupby(list(range(len(keys)))).ngroup().to_numpy()


def _fills_socket(graph: Graph, sends: np.ndarray) -> np.ndarray:
    times, step, size = graph.recorded, graph.post_step[sends], graph.evidence.life.size[sends]
    least = SOCKET_FILL_NS_PER_BYTE * np.minimum(size, SOCKET_FILL_BYTES)
    slow = (times.end - times.start)[step] > least
    return _mostly(like_operations(graph, sends), slow, ~slow)


def _eager(graph: Graph, sends: np.ndarray, limits: Mapping[str, int], usual_limit: int) -> np.ndarray:
    evidence, times = graph.evidence, graph.recorded
    size, complete = evidence.life.size[sends], graph.complete_step[sends]
    function = evidence.trace.operations["function"].iloc[sends].astype(str).str.lower()
    buffered, synchronous = (function.str.contains(word).to_numpy(bool) for word in ("bsend", "ssend"))
    receive_posted = times.start[graph.post_step[graph.needs[sends]]]
    went_ahead = (complete != NONE) & (times.end[complete] <= receive_posted)
    awaits_one = np.bincount(graph.complete_step + 1)[complete + 1] == 1
    held = (complete != NONE) & awaits_one & (graph.column("kind")[complete] == WAIT) & ~went_ahead
    held &= receive_posted - times.start[complete] > size / SLOWEST_COPY + PLAINLY_WAITING_NS
    ordinary = ~buffered & ~synchronous & (evidence.column("peer") != evidence.column("rank"))[sends]

    eager = went_ahead | buffered
    for scope in SCOPES:
        own = evidence.life.inter_node[sends] == (scope == "inter-node")
        smallest_held = size[own & ordinary & held].min(initial=np.iinfo(np.int64).max)
        limit = limits.get(scope, min(usual_limit, smallest_held - 1))
        limit = max(limit, size[own & ordinary & went_ahead].max(initial=0))
        eager |= own & ~synchronous & (size <= limit)
        # Some libraries write a message of any size straight into the socket. A full one holds a send up too.
        if scope == "inter-node" and (smallest_held > SOCKET_FILL_BYTES):
            eager |= own & ordinary & evidence.movement.through_kernel[sends] & _fills_socket(graph, sends)
    return eager


def _needs_sender(graph: Graph, sends: np.ndarray, ready: np.ndarray) -> np.ndarray:
    """Whether receives sat in MPI until their sender came back, more often than they finished without it."""
    times, rank, receives = graph.recorded, graph.evidence.column("rank"), graph.needs[sends]
    sender_back = next_call(graph, times, ANY_CALL, rank[sends], ready)[0]
    receiver_waits = next_call(graph, times, WAITING, rank[receives], ready)[0]
    received = times.end[graph.complete_step[receives]]
    patience = graph.evidence.life.size[sends] / SLOWEST_COPY + PLAINLY_WAITING_NS
    stalled = (receiver_waits + patience < sender_back) & (sender_back < received)
    return _mostly(like_operations(graph, sends), stalled, received < sender_back)


def _returns_early(graph: Graph, sends: np.ndarray, ready: np.ndarray) -> np.ndarray:
    """Unless sends that had to wait mostly did so for as long as their receives."""
    times, complete = graph.recorded, graph.complete_step[sends]
    sent, received = times.end[complete], times.end[graph.complete_step[graph.needs[sends]]]
    early = received - sent > EARLY_SHARE * (received - ready)
    waited = sent - np.maximum(times.start[complete], ready) > PLAINLY_WAITING_NS
    return ~_mostly(like_operations(graph, sends), waited & ~early, early)


def _collectives_need_calls(graph: Graph, rows: np.ndarray) -> np.ndarray:
    """Unless ranks have finished one of that line while another had not called MPI since its post."""
    times, evidence = graph.recorded, graph.evidence
    back = next_call(
        graph, times, ANY_CALL, evidence.column("rank")[rows], times.start[graph.post_step[rows]]
    )
    number = evidence.column("collective")[rows]
    first_done = pd.Series(evidence.column("complete_ns")[rows]).groupby(number).transform("min").to_numpy()
    group = like_operations(graph, rows)
    return graph.bulk[rows] & (np.bincount(group, first_done < back[0])[group] == 0)


def protocols(graph: Graph, eager_limits: Mapping[str, int], usual_limit: int) -> Protocols:
    """`eager_limits` has those that a probe measured, by scope."""
    evidence, times, role = graph.evidence, graph.recorded, graph.role
    eager, unattended, in_posts, needs_sender, returns_early, needs_attention = np.zeros((6, len(role)), bool)
    if len(sends := np.flatnonzero(role == SEND)):
        receives, seen, complete = graph.needs[sends], evidence.seen, graph.complete_step[sends]
        ready = np.maximum(times.start[graph.post_step[sends]], times.start[graph.post_step[receives]])
        receiver_back = next_call(graph, times, ANY_CALL, evidence.column("rank")[receives], ready)[0]
        kernel, observed = evidence.movement.through_kernel[sends], seen.observed[receives]
        eager[sends] = _eager(graph, sends, eager_limits, usual_limit)
        in_posts[sends] = observed & (seen.in_posts[receives] > 0.5) & ~kernel
        sent_alone = ~eager[sends] & (complete != NONE) & (times.end[complete] < receiver_back) & ~kernel
        unattended[sends] = in_posts[sends] | sent_alone | (observed & (seen.between_calls[receives] > 0.5))
        needs_sender[sends] = (kernel | _needs_sender(graph, sends, ready)) & ~unattended[sends]
        returns_early[sends] = kernel & _returns_early(graph, sends, ready)
        for flags in (eager, unattended, in_posts, needs_sender):
            flags[receives] = flags[sends]
        needs_attention |= (role == SEND) & needs_sender & ~eager
        needs_attention |= (role == RECEIVE) & ~unattended & ~eager
    if len(members := np.flatnonzero(role == COLLECTIVE)):
        needs_attention[members] = _collectives_need_calls(graph, members)
        unattended[members] = evidence.library.has_progress_thread
    return Protocols(eager, unattended, in_posts, needs_sender, returns_early, needs_attention & ~unattended)
