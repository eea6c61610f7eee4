"""How the library moved each message, as far as the trace shows: eagerly or not, and with whose help."""

from collections.abc import Mapping

import numpy as np

from overlaptrace.analysis.thresholds import SLOWEST_COPY
from overlaptrace.predict.graph import COLLECTIVE, RECEIVE, SEND, Graph, function_matches, largest_in_group
from overlaptrace.predict.model import Protocols
from overlaptrace.predict.steps import WAIT
from overlaptrace.predict.waits import ANY_CALL, WAITING, next_call
from overlaptrace.trace import NONE, SCOPES

# Longer than this, beyond the time for its bytes, a call was waiting.
PLAINLY_WAITING_NS = 50_000
# A send that ends this share of its transfer before its receive does not wait for delivery.
EARLY_SHARE = 0.1
# A post that fills a socket's buffer takes at least this long for each of its first bytes, and this many.
SOCKET_FILL_NS_PER_BYTE, SOCKET_FILL_BYTES = 0.04, 1 << 20


def _mostly(group: np.ndarray, pro: np.ndarray, contra: np.ndarray) -> np.ndarray:
    return (np.bincount(group, pro) > np.bincount(group, contra))[group]


def _fills_socket(graph: Graph, sends: np.ndarray) -> np.ndarray:
    times, step, size = graph.recorded, graph.post_step[sends], graph.size[sends]
    least = SOCKET_FILL_NS_PER_BYTE * np.minimum(size, SOCKET_FILL_BYTES)
    slow = (times.end - times.start)[step] > least
    return _mostly(graph.alike[sends], slow, ~slow)


def _eager(graph: Graph, sends: np.ndarray, limits: Mapping[str, int], usual_limit: int) -> np.ndarray:
    evidence, times = graph.evidence, graph.recorded
    size, complete = graph.size[sends], graph.complete_step[sends]
    buffered, synchronous = (function_matches(graph.trace, word)[sends] for word in ("bsend", "ssend"))
    receive_posted = times.start[graph.post_step[graph.needs[sends]]]
    went_ahead = (complete != NONE) & (times.end[complete] <= receive_posted)
    awaits_one = np.bincount(graph.complete_step + 1)[complete + 1] == 1
    held = (complete != NONE) & awaits_one & (graph.steps.kind[complete] == WAIT) & ~went_ahead
    held &= receive_posted - times.start[complete] > size / SLOWEST_COPY + PLAINLY_WAITING_NS
    ordinary = ~buffered & ~synchronous & (evidence.operations.peer != graph.rank)[sends]

    eager = went_ahead | buffered
    for scope in SCOPES:
        own = graph.inter_node[sends] == (scope == "inter-node")
        smallest_held = size[own & ordinary & held].min(initial=np.iinfo(np.int64).max)
        limit = limits.get(scope, min(usual_limit, smallest_held - 1))
        limit = max(limit, size[own & ordinary & went_ahead].max(initial=0))
        eager |= own & ~synchronous & (size <= limit)
        # Some libraries write a message of any size straight into the socket. A full one holds a send up too.
        if scope == "inter-node" and smallest_held > SOCKET_FILL_BYTES and graph.over_tcp.any():
            eager |= own & ordinary & graph.over_tcp[sends] & _fills_socket(graph, sends)
    return eager


def _needs_sender(graph: Graph, sends: np.ndarray, ready: np.ndarray) -> np.ndarray:
    """Whether receives sat in MPI until their sender came back, more often than they finished without it."""
    times, rank, receives = graph.recorded, graph.rank, graph.needs[sends]
    sender_back = next_call(graph, ANY_CALL, rank[sends], ready)[0]
    receiver_waits = next_call(graph, WAITING, rank[receives], ready)[0]
    received = times.end[graph.complete_step[receives]]
    patience = graph.size[sends] / SLOWEST_COPY + PLAINLY_WAITING_NS
    stalled = (receiver_waits + patience < sender_back) & (sender_back < received)
    return _mostly(graph.alike[sends], stalled, received < sender_back)


def _returns_early(graph: Graph, sends: np.ndarray, ready: np.ndarray) -> np.ndarray:
    """Unless sends that had to wait mostly did so for as long as their receives."""
    times, complete = graph.recorded, graph.complete_step[sends]
    sent, received = times.end[complete], times.end[graph.complete_step[graph.needs[sends]]]
    early = received - sent > EARLY_SHARE * (received - ready)
    waited = sent - np.maximum(times.start[complete], ready) > PLAINLY_WAITING_NS
    return ~_mostly(graph.alike[sends], waited & ~early, early)


def _collectives_need_calls(graph: Graph, rows: np.ndarray) -> np.ndarray:
    """Unless ranks have finished one of that line while another had not called MPI since its post."""
    times, evidence = graph.recorded, graph.evidence
    back = next_call(graph, ANY_CALL, graph.rank[rows], times.start[graph.post_step[rows]])
    first_done = -largest_in_group(graph.collective[rows], -evidence.operations.complete_ns[rows])
    group = graph.alike[rows]
    return graph.bulk[rows] & (np.bincount(group, first_done < back[0])[group] == 0)


def protocols(graph: Graph, eager_limits: Mapping[str, int], usual_limit: int) -> Protocols:
    """`eager_limits` has those that a probe measured, by scope."""
    evidence, times, role = graph.evidence, graph.recorded, graph.role
    eager, unattended, in_posts, needs_sender, returns_early, needs_attention = np.zeros((6, len(role)), bool)
    if len(sends := graph.sends):
        receives, seen, complete = graph.needs[sends], evidence.landed, graph.complete_step[sends]
        ready = np.maximum(times.start[graph.post_step[sends]], times.start[graph.post_step[receives]])
        receiver_back = next_call(graph, ANY_CALL, graph.rank[receives], ready)[0]
        kernel, observed = graph.over_tcp[sends], seen.observed[receives]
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
