"""Calls and operations from another profiler's MPI events, which may hold no more than a name and a time."""

import numpy as np
import pandas as pd

from overlaptrace.arrays.columns import Columns
from overlaptrace.read.importers.completions import first_guess
from overlaptrace.read.importers.functions import is_named, role_and_kind, standard_name
from overlaptrace.read.importers.profile import NO_PEER, Profiles
from overlaptrace.trace import NONE, Frame, table

_ENVELOPE = ("comm", "peer", "tag", "bytes", "bytes_received")


def following(rows: pd.DataFrame, others: pd.DataFrame, by: list[str], direction: str) -> np.ndarray:
    """For each row, the label of the next of `others` in that direction with the same keys, or NONE."""
    left, right = (
        own[["start_ns", *by]].assign(**{name: labels}).sort_values("start_ns", kind="stable")
        for own, name, labels in ((rows, "row", np.arange(len(rows))), (others, "label", others.index))
    )
    pairs = pd.merge_asof(left, right, on="start_ns", by=by, direction=direction)
    found = np.empty(len(rows), np.int64)
    found[pairs["row"].to_numpy()] = pairs["label"].fillna(NONE)
    return found


def _resolve_starts(events: pd.DataFrame) -> None:
    """A Start posts what the call that made its request described. If that is unknown, so is its peer."""
    starts, inits = events[events["kind"] == "other"], events[is_named(events["function"], r"\w+_init")]
    maker = following(starts, inits[inits["request"] != NONE], ["rank", "request"], "backward")
    # A profiler may give no handle for a request to MPI_PROC_NULL.
    is_null = (starts["request"] != NONE) & starts["rank"].isin(inits["rank"][inits["peer"] == NO_PEER])
    events.loc[starts.index, "kind"] = "send"
    events.loc[starts.index[is_null], "peer"] = NO_PEER
    known, source = starts.index[maker != NONE], events.loc[maker[maker != NONE]]
    for column in _ENVELOPE:
        events.loc[known, column] = source[column].to_numpy()
    names = source["function"]
    kinds = {name: role_and_kind(name.removesuffix("_init").replace("_P", "_"))[1] for name in names.unique()}
    events.loc[known, "kind"] = names.map(kinds).replace("", "send").to_numpy(object)
    events.loc[known, "made_by"] = names.to_numpy()


def _completions(events: pd.DataFrame, posted: pd.DataFrame, calls: pd.DataFrame) -> Columns:
    """The first call that names each request after its post. Where a rank's name none, it is guessed."""
    finishes = events["role"].isin(["wait", "test"]) | is_named(events["function"], "request_free")
    naming = events[finishes & (events["request"] != NONE)]
    found = following(posted, naming, ["rank", "request"], "forward")
    is_guessed = (posted["role"] != "blocking") & (posted["state"] == "") & (found == NONE)
    is_guessed &= (posted["request"] == NONE) | ~posted["rank"].isin(naming["rank"])
    found = np.append(events["call"].to_numpy(), NONE)[found]
    found = np.where(posted["role"] == "blocking", posted["call"], found)
    found[posted["state"] == "pending"] = NONE
    latest, completion = found.copy(), np.full(len(found), "recorded", object)
    if len(own := posted[is_guessed]):
        guess = first_guess(calls, own["call"].to_numpy(), own["request"].to_numpy())
        found[is_guessed], latest[is_guessed] = guess["call"], guess["latest"]
        is_inferred = (guess["is_inferred"].to_numpy() | own["kind"].isin(["put", "get"])).to_numpy(int)
        completion[is_guessed] = np.array(["guessed", "inferred"], object)[is_inferred]
    end_ns, rank_end = calls["end_ns"].to_numpy(), posted["rank"].map(calls.groupby("rank")["end_ns"].max())
    return {
        "complete_call": found,
        "complete_ns": np.where(found == NONE, rank_end, end_ns[found]),
        "latest_ns": np.where(latest == NONE, rank_end, end_ns[latest]),
        "completion": completion,
        "is_end_guessed": is_guessed.to_numpy(),
    }


def _sites(calls: pd.DataFrame, run: Profiles) -> tuple[np.ndarray, pd.DataFrame]:
    """Without a stack, a place is named by its function."""
    function, names = pd.factorize(calls["function"])
    site, keys = pd.factorize(np.where(calls["stack"] == NONE, -1 - function, calls["stack"]))
    own = [run.stacks[key] if key >= 0 else () for key in keys]
    first = [
        stack[0] if stack else Frame(names[-1 - key], "", 0, "", "")
        for key, stack in zip(keys, own, strict=True)
    ]
    users = ((at for at, frame in enumerate(stack) if not frame.function.startswith("MPI_")) for stack in own)
    return site, table(
        "sites",
        **{name: [getattr(frame, name) for frame in first] for name in Frame._fields},
        stack=pd.Series(own, dtype=object),
        user_frame=[
            run.user_frames.get(key, next(found, NONE)) for key, found in zip(keys, users, strict=True)
        ],
    )


def calls_and_posts(events: pd.DataFrame, run: Profiles) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Trace.calls and Trace.sites, and the operations as the file describes them. The events have lanes."""
    events = events.sort_values(["lane", "start_ns", "end_ns"], kind="stable", ignore_index=True)
    code, names = pd.factorize(events["function"])
    named = np.array([(standard_name(name), *role_and_kind(name)) for name in names], object).reshape(-1, 3)
    function, role, kind = (pd.Series(values[code], dtype=object) for values in named.T)
    is_first = ~events.assign(function=code).duplicated(["lane", "start_ns", "end_ns", "function"])
    events = events.assign(
        function=function,
        made_by=events["made_by"].where(events["made_by"] != "", function),
        role=role,
        kind=events["kind"].where(events["kind"] != "", kind),
        call=np.cumsum(is_first) - 1,
    )
    _resolve_starts(events)
    posted = events[(events["kind"] != "") & (events["peer"] != NO_PEER)]
    calls = events[is_first]
    ends = _completions(events, posted, calls)
    complete_call = ends["complete_call"]
    site, sites = _sites(calls, run)
    took = calls["end_ns"] - calls["start_ns"]
    has_failed = calls["busy_ns"] != NONE
    busy_ns = calls["busy_ns"].where(has_failed, took)
    completes = np.isin(np.arange(len(calls)), complete_call)
    state = posted["state"].where(
        posted["state"] != "", np.where(complete_call == NONE, "pending", "complete")
    )
    posts = posted[["rank", "kind", "probed_ns", *_ENVELOPE]].assign(
        function=posted["made_by"],
        state=state,
        post_call=posted["call"],
        post_ns=posted["start_ns"],
        **ends,
    )
    return (
        table(
            "calls",
            **calls[["rank", "lane", "function", "role", "start_ns", "end_ns", "count"]],
            site=site,
            busy_ns=busy_ns,
            spin_ns=calls["spin_ns"].clip(0, 2**31 - 1),
            longest_ns=np.maximum(calls["longest_ns"], busy_ns // calls["count"].clip(lower=1)),
            empty=(has_failed | (calls["role"] == "test") & (calls["request"] == NONE)) & ~completes,
        ),
        sites,
        posts.reset_index(drop=True),
    )
