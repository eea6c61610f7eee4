"""Puts imported operations through the shared matcher, and keeps the matches that can be trusted.

The matcher pairs the n-th send of a channel with its n-th receive. A profiler that began late, or that does
not mark a cancelled receive, puts every later pair out by one.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd

from overlaptrace.arrays.columns import Columns, group_numbers
from overlaptrace.read.importers.functions import is_named
from overlaptrace.read.matching import Numbering, match
from overlaptrace.trace import NONE, OPERATION_KINDS, OPERATION_STATES


def _channels(posts: pd.DataFrame) -> np.ndarray:
    """The collectives of a communicator are one channel."""
    rank, peer, comm, tag = (posts[name].to_numpy() for name in ("rank", "peer", "comm", "tag"))
    is_send, is_collective = ((posts["kind"] == kind).to_numpy() for kind in ("send", "collective"))
    own = (np.where(is_send, rank, peer), np.where(is_send, peer, rank), tag)
    return group_numbers(comm, is_collective, *(np.where(is_collective, NONE, key) for key in own))


def _without(operations: Columns, channel: np.ndarray, is_spoilt: np.ndarray) -> Columns:
    is_lost = np.isin(channel, channel[is_spoilt])
    return operations | {"comm": np.where(is_lost, NONE, operations["comm"]).astype(np.int32)}


def _has_uneven_count(
    posts: pd.DataFrame, channel: np.ndarray, from_the_start: Collection[int]
) -> np.ndarray:
    """In channels with a rank whose first calls the profiler missed."""
    side = posts["rank"].to_numpy() * 2 + (posts["kind"] == "send").to_numpy()
    is_live = posts["kind"].isin(["send", "receive", "collective"]) & (posts["state"] != "cancelled")
    counts = pd.Series(is_live.to_numpy(np.int64)).groupby([channel, side]).transform("sum")
    is_uneven = (counts != counts.groupby(channel).transform("max")).to_numpy()
    return is_uneven & np.isin(channel, channel[~posts["rank"].isin(from_the_start)])


def matched(posts: pd.DataFrame, from_the_start: Collection[int], slack_ns: int | None) -> Columns:
    """The columns of causality.py, with `partner` and `collective`. `slack_ns` is as in senders.py."""
    operations: Columns = {name: posts[name].to_numpy(np.int32) for name in ("rank", "comm", "peer", "tag")}
    operations |= {
        name: posts[name].to_numpy() for name in ("post_ns", "complete_ns", "bytes", "bytes_received")
    }
    for name, values in (("kind", OPERATION_KINDS), ("state", OPERATION_STATES)):
        operations[name] = pd.Index(values).get_indexer(posts[name]).astype(np.int8)
    order_ns = operations["post_ns"] - posts["probed_ns"].to_numpy()
    operations |= {"order_ns": order_ns, "series": np.zeros(len(posts), np.uint32)}
    operations["function"] = pd.factorize(posts["function"])[0]
    operations["place"] = Numbering().places(operations)[0]

    channel = _channels(posts)
    is_spoilt = _has_uneven_count(posts, channel, from_the_start)
    found = match(operations)
    function, members = pd.Series(operations["function"]), found["collective"] != NONE
    is_spoilt |= members & (function != function.groupby(found["collective"]).transform("first")).to_numpy()
    if slack_ns is not None:
        post_ns = pd.Series(operations["post_ns"])
        sent_ns = np.where(
            members,
            post_ns.groupby(found["collective"]).transform("max"),
            post_ns.to_numpy()[found["partner"]],
        )
        awaits = (posts["kind"] == "receive").to_numpy() & (found["partner"] != NONE)
        awaits |= members & is_named(posts["function"], "barrier")
        awaits &= ((posts["state"] == "complete") & ~posts["is_end_guessed"]).to_numpy()
        is_spoilt |= awaits & (operations["complete_ns"] + slack_ns < sent_ns)
    operations = _without(operations, channel, is_spoilt)
    return operations | match(operations)
