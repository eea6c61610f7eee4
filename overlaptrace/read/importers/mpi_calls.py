"""Calls and operations from another profiler's MPI events, which may hold no more than a name and a time."""

import re
from typing import Any

import numpy as np
import pandas as pd

from overlaptrace.read.matching import Numbering, match
from overlaptrace.trace import NONE, OPERATION_KINDS, table

_NUMBERS = ("rank", "thread", "start_ns", "end_ns", "comm", "peer", "tag", "bytes", "request")
_COLLECTIVE = r"(neighbor_)?(barrier|bcast|(all)?(gather|reduce|toall)|scatter|(ex)?scan)\w*"
# The first match gives a function's role, and the kind of operation that it posts.
_FUNCTIONS = [
    (r"init(_thread)?|finalize|abort", "lifecycle", None),
    (r"\w+_init|reduce_local", "local", None),
    (r"start(all)?", "post", "other"),
    (r"i[bsr]?send\w*", "post", "send"),
    (r"im?recv", "post", "receive"),
    (f"i{_COLLECTIVE}", "post", "collective"),
    (r"[bsr]?send\w*", "blocking", "send"),
    (r"m?recv", "blocking", "receive"),
    (_COLLECTIVE, "blocking", "collective"),
    (r"wait(all|any|some)?|win_(fence|flush\w*|unlock\w*|complete|wait)", "wait", None),
    (r"test(all|any|some)?", "test", None),
    (r"i?m?probe", "probe", None),
    (r"r?(put|accumulate)", "post", "put"),
    (r"r?get(_accumulate)?", "post", "get"),
    (r"file_\w+", "io", None),
]


def raw(events: pd.DataFrame | None = None) -> pd.DataFrame:
    """A row for each call, or for each request of a call. What `events` lacks is NONE."""
    rows = (pd.DataFrame() if events is None else events).reindex(columns=[*_NUMBERS, "function"])
    numbers = {name: rows[name].fillna(NONE).astype(np.int64) for name in _NUMBERS}
    return rows.assign(**numbers, function=rows["function"].astype(object))


def _classify(function: str) -> tuple[str, str | None]:
    name = function.lower().removeprefix("mpi_").removesuffix("_c")
    return next(
        ((role, kind) for shape, role, kind in _FUNCTIONS if re.fullmatch(shape, name)), ("local", None)
    )


def _nearest(rows: pd.DataFrame, others: pd.DataFrame, by: list[str], direction: str) -> np.ndarray:
    """For each row, the label of the nearest of `others` in call order with the same keys, or NONE."""
    labelled = others[["call", *by]].assign(label=others.index)
    found = pd.merge_asof(rows[["call", *by]], labelled, on="call", by=by, direction=direction)
    return found["label"].fillna(NONE).to_numpy(np.int64)


def _resolve_starts(events: pd.DataFrame) -> None:
    """A Start posts what the call that made its request described. If that is unknown, so is its peer."""
    starts = events[events["kind"] == "other"]
    made = events[events["function"].str.endswith("_init") & (events["request"] != NONE)]
    maker = _nearest(starts, made, ["lane", "request"], "backward")
    events.loc[starts.index, "kind"] = "send"
    known, source = starts.index[maker != NONE], events.loc[maker[maker != NONE]]
    for column in ("comm", "peer", "tag", "bytes"):
        events.loc[known, column] = source[column].to_numpy()
    events.loc[known, "kind"] = [_classify(n.removesuffix("_init"))[1] or "send" for n in source["function"]]


def _completing_calls(events: pd.DataFrame, posted: pd.DataFrame) -> np.ndarray:
    """The last Wait or Test of a request before its handle is posted again.

    Without a handle, the last call of the next unbroken series of Waits and Tests, which is a guess.
    """
    finishes = events["role"].isin(["wait", "test"])
    found = np.full(len(posted), NONE)
    for keys, usable in ((["lane"], True), (["lane", "request"], events["request"] != NONE)):
        rows = events[usable & (finishes | events["kind"].notna())]
        followed = finishes[rows.index].groupby([rows[key] for key in keys]).shift(-1, fill_value=False)
        label = _nearest(posted, rows[finishes[rows.index] & ~followed], keys, "forward")
        found = np.where(label != NONE, events["call"].to_numpy()[label], found)
    return np.where(posted["role"] == "blocking", posted["call"], found)


def _partners(posted: pd.DataFrame) -> np.ndarray:
    """Peers are numbered within communicators that the file does not describe, so this matches only a run
    that used one communicator, and only if that pairs every message off."""
    nothing, is_end = np.full(len(posted), NONE), posted["kind"].isin(["send", "receive"]).to_numpy()
    ends = posted[is_end]
    if ends.empty or not ends["peer"].between(0, 2**31 - 1).all():
        return nothing
    if ends.groupby("rank")["comm"].nunique().max() > 1:
        return nothing
    zeros = np.zeros(len(posted), np.int8)
    operations = {name: posted[name].to_numpy() for name in ("rank", "peer")} | {
        "kind": np.where(is_end, posted["kind"] == "receive", OPERATION_KINDS.index("other")),
        "tag": pd.factorize(posted["tag"])[0],
        "order_ns": posted["start_ns"].to_numpy(),
        **dict.fromkeys(("state", "comm", "series"), zeros),
    }
    partner = match(operations | {"place": Numbering().places(operations)[0]})["partner"]
    return partner if (partner[is_end] != NONE).all() else nothing


def tables(events: pd.DataFrame, numbered: bool) -> dict[str, Any]:
    """`calls`, `operations` and `sites`. The events have lanes; `numbered` if their ranks are known."""
    if events.empty:
        return {}
    events = events.sort_values(["lane", "start_ns", "end_ns"], kind="stable", ignore_index=True)
    site, functions = pd.factorize(events["function"])
    role, kind = (np.array(values, object)[site] for values in zip(*map(_classify, functions), strict=True))
    is_first = ~events.duplicated(["lane", "start_ns", "function"])
    events = events.assign(site=site, role=role, kind=kind, call=np.cumsum(is_first) - 1)
    calls = events[is_first]
    took = calls["end_ns"] - calls["start_ns"]

    _resolve_starts(events)
    posted = events[events["kind"].notna()]
    complete_call = _completing_calls(events, posted)
    partner = _partners(posted) if numbered else np.full(len(posted), NONE)
    rank_end = posted["rank"].map(calls.groupby("rank")["end_ns"].max())
    return {
        # No source lines are recorded, so a place is named by its function.
        "sites": table("sites", label=list(functions)),
        "calls": table(
            "calls",
            **calls[["rank", "lane", "function", "role", "site", "start_ns", "end_ns"]],
            busy_ns=took,
            longest_ns=took,
        ),
        "operations": table(
            "operations",
            **posted[["rank", "kind", "function"]],
            state=np.where(complete_call == NONE, "pending", "complete"),
            post_call=posted["call"],
            complete_call=complete_call,
            post_ns=posted["start_ns"],
            complete_ns=np.where(complete_call == NONE, rank_end, calls["end_ns"].to_numpy()[complete_call]),
            peer=np.where(partner == NONE, NONE, posted["peer"]),
            tag=posted["tag"].clip(NONE, 2**31 - 1),
            bytes=posted["bytes"].clip(0, 2**50),
            partner=partner,
        ),
    }
