"""Finds the message that each receive got, where the file gives only a wildcard, or nothing.

Receives that name their message leave some sends over. MPI gives a wildcard the first of those to arrive, so
with one possible sender the answer is exact. With several it is inferred, from the order of sending.
"""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator
from itertools import filterfalse, islice
from typing import Any

import numpy as np
import pandas as pd

from overlaptrace.read.importers.profile import ANY
from overlaptrace.trace import NONE

ENVELOPE = ["peer", "comm", "tag"]
# Sends that no receive fits stay at the head of the queue. Past so many, a receive is left unmatched.
LONGEST_SEARCH = 4096
# Messages that prompt senders can have sent before a late one sends its own.
MOST_AHEAD = 256

_Channel = tuple[int, int, int]  # the sender, the communicator and the tag


def _fitting(receive: Any, unreceived: OrderedDict[int, Any], spare: Counter[_Channel]) -> Iterator[_Channel]:
    wanted = (receive.peer, receive.comm, receive.tag)
    for send in islice(unreceived.values(), LONGEST_SEARCH):
        if send.post_ns > receive.latest_ns:
            return
        channel = (send.rank, send.comm, send.tag)
        fits = all(own < 0 or own == given for own, given in zip(wanted, channel, strict=True))
        if fits and spare[channel] > 0 and not 0 <= receive.bytes < send.bytes:
            yield channel


def _of_one_rank(receives: pd.DataFrame, sends: pd.DataFrame) -> Iterator[tuple[int, _Channel, bool]]:
    """Each open receive's row, its channel, and whether another rank could have been the sender."""
    unreceived = OrderedDict((send.Index, send) for send in sends.itertuples())
    queues: dict[_Channel, deque[int]] = defaultdict(deque)
    for row, send in unreceived.items():
        queues[send.rank, send.comm, send.tag].append(row)
    spare = Counter({channel: len(rows) for channel, rows in queues.items()})
    spare.subtract(receives.loc[~receives["is_open"], ENVELOPE].itertuples(index=False, name=None))
    senders = {sender for (sender, _, _), count in spare.items() if count > 0}

    # Receives that no send is left for, such as those from MPI_PROC_NULL that the file does not mark.
    surplus = len(receives) - len(sends)

    def is_of_a_later_step(channel: _Channel) -> bool:
        """Its sender has finished an exchange since the message that this Wait already has from it."""
        send = unreceived[queues[channel][0]]
        is_blocking = send.post_call == send.complete_call and channel not in taken
        return not is_blocking and exchanges.get(send.rank, send.complete_call) != send.complete_call

    call, taken, exchanges = NONE, set[_Channel](), dict[int, int]()
    for receive in receives.itertuples():
        channel = (receive.peer, receive.comm, receive.tag)
        if receive.complete_call != call:
            call, taken, exchanges = receive.complete_call, set(), {}
        if receive.is_open:
            fitting = _fitting(receive, unreceived, spare)
            channel = next(fitting, None)  # type: ignore[assignment]
            # A sender that was just not recorded is no wildcard: one Wait is usually for several peers.
            if channel and receive.is_end_guessed and is_of_a_later_step(channel):
                others = filterfalse(is_of_a_later_step, islice(fitting, MOST_AHEAD))
                channel = next(others, None if surplus > 0 else channel)  # type: ignore[assignment]
            elif channel in taken and receive.peer != ANY and not receive.is_end_guessed:
                channel = next((other for other in fitting if other not in taken), channel)
            if channel is None:
                surplus -= 1
                continue
            spare[channel] -= 1
            yield receive.Index, channel, receive.peer < 0 and len(senders) > 1
        taken.add(channel)
        if queues[channel]:
            send = unreceived.pop(queues[channel].popleft())
            exchanges.setdefault(send.rank, send.complete_call)


def with_senders(posts: pd.DataFrame, holds_all_ranks: bool, slack_ns: int | None) -> pd.DataFrame:
    """With `is_inferred`, and NONE for whatever stays unknown.

    A message may seem to be sent `slack_ns` after it arrived; with None, the clocks are not to be trusted.
    """
    is_known, is_live = (posts[ENVELOPE] >= 0).all(axis=1), ~posts["state"].isin(["cancelled", "failed"])
    is_receive, is_send = ((posts["kind"] == kind) & is_live for kind in ("receive", "send"))
    envelope, is_inferred = posts[ENVELOPE].to_numpy(copy=True), np.zeros(len(posts), bool)
    is_unsure = is_receive & posts["rank"].isin(posts["rank"][is_receive & ~is_known])
    receives = posts.loc[
        is_unsure, ["rank", *ENVELOPE, "bytes", "post_ns", "complete_call", "is_end_guessed"]
    ]
    receives["is_open"], receives["latest_ns"] = ~is_known[is_unsure], np.iinfo(np.int64).max
    if slack_ns is not None:
        # If the counts agree, their order says more than a guessed end and a clock do.
        sent = receives["rank"].map(posts["peer"][is_send & is_known].value_counts()).fillna(0)
        has_surplus = receives.groupby("rank")["rank"].transform("size") > sent
        is_bounded = ~receives["is_end_guessed"] | has_surplus
        receives["latest_ns"] = receives["latest_ns"].mask(
            is_bounded, posts["latest_ns"][is_unsure] + slack_ns
        )
    sends = posts.loc[is_send & is_known & posts["peer"].isin(receives["rank"].unique())]
    sends = sends[["rank", *ENVELOPE, "bytes", "post_ns", "post_call", "complete_call"]]
    sends = sends.sort_values("post_ns", kind="stable")
    sends_to = sends.groupby("peer").indices
    for rank, own in receives.sort_values("post_ns", kind="stable").groupby("rank"):
        offered = sends.iloc[sends_to.get(rank, [])]
        if not holds_all_ranks and len(offered) != len(own):
            # A rank that is absent may have filled any wildcard, and so moved up the receives behind it.
            wild = own["comm"][own["is_open"]]
            envelope[own.index[own["is_open"] | own["comm"].isin(wild) | (wild < 0).any()], 2] = NONE
            continue
        for row, channel, is_one_of_several in _of_one_rank(own, offered):
            envelope[row], is_inferred[row] = channel, is_one_of_several
    return posts.assign(**dict(zip(ENVELOPE, envelope.clip(NONE).T, strict=True)), is_inferred=is_inferred)
