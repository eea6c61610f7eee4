"""Calls and operations from another profiler's MPI events, which may hold no more than a name and a time."""

import numpy as np
import pandas as pd

from overlaptrace.arrays import starts_run
from overlaptrace.arrays.columns import Columns, group_numbers
from overlaptrace.read.importers.completions import first_guess
from overlaptrace.read.importers.functions import is_named, role_and_kind, standard_name
from overlaptrace.read.importers.large_tables import as_table, reordered, rows_of
from overlaptrace.read.importers.profile import NO_PEER, Profiles
from overlaptrace.trace import NONE, Frame, table

_ENVELOPE = ("comm", "peer", "tag", "bytes", "bytes_received")
_OF_REQUEST = ["rank", "request", "start_ns"]


def following(rows: pd.DataFrame, others: pd.DataFrame, by: list[str], direction: str) -> np.ndarray:
    """For each row, the label of the next of `others` in that direction with the same keys, or NONE."""
    if rows.empty or others.empty:
        return np.full(len(rows), NONE)
    # In order of keys and time, the nearest is the next in that direction. At one time, `others` count.
    parts = (rows, others) if direction == "forward" else (others, rows)
    group = group_numbers(*(np.concatenate([own[key].to_numpy() for own in parts]) for key in by))
    order = np.lexsort((np.concatenate([own["start_ns"].to_numpy() for own in parts]), group))
    if direction == "forward":
        order, first_row, first_other = order[::-1], 0, len(rows)
    else:
        first_row, first_other = len(others), 0
    is_row = (order >= first_row) & (order < first_row + len(rows))
    at = np.maximum.accumulate(np.where(is_row, 0, np.arange(len(order))))[is_row]
    row, other = order[is_row], order[at]
    is_found = ~is_row[at] & (group[row] == group[other])
    found = np.full(len(rows), NONE)
    found[row[is_found] - first_row] = others.index[other[is_found] - first_other]
    return found


def _resolve_starts(events: pd.DataFrame) -> None:
    """A Start posts what the call that made its request described. If that is unknown, so is its peer."""
    if not (is_start := events["kind"] == "other").any():
        return
    starts, inits = events.loc[is_start, _OF_REQUEST], events[is_named(events["function"], r"\w+_init")]
    for column in (*_ENVELOPE, "kind", "made_by"):  # a constant one cannot be written to
        events[column] = events[column].copy()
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
    naming = events.loc[finishes & (events["request"] != NONE), _OF_REQUEST]
    found = following(posted, naming, ["rank", "request"], "forward")
    is_guessed = (posted["role"] != "blocking") & (posted["state"] == "") & (found == NONE)
    is_guessed &= (posted["request"] == NONE) | ~posted["rank"].isin(naming["rank"])
    found = np.hstack((events["call"].to_numpy(), NONE))[found]
    found = np.where(posted["role"] == "blocking", posted["call"], found)
    found[posted["state"] == "pending"] = NONE
    del naming
    # np.full would make a string for each row.
    latest, completion = found.copy(), np.array(["recorded"], object).repeat(len(found))
    if len(own := posted.loc[is_guessed, ["call", "request", "kind"]]):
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


def _in_order(events: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """With each one's `role` and `call`; and the first row of each call."""
    events = reordered(events, np.lexsort([events[key] for key in ("end_ns", "start_ns", "lane")]))
    code, names = pd.factorize(events.pop("function").to_numpy())
    named = np.array([(standard_name(name), *role_and_kind(name)) for name in names], object).reshape(-1, 3)
    keys = (*(events[key].to_numpy() for key in ("lane", "start_ns", "end_ns")), code)
    is_first = np.logical_or.reduce([starts_run(values) for values in keys])
    events["call"] = np.cumsum(is_first, dtype=np.int32) - 1
    events["function"], events["role"] = (pd.Series(values[code], dtype=object) for values in named.T[:2])
    for column, usual in (("made_by", named[:, 0]), ("kind", named[:, 2])):
        given = events[column].to_numpy()
        events[column] = pd.Series(np.where(given != "", given, usual[code]), dtype=object)
    return events, np.flatnonzero(is_first)


def _calls(rows: pd.DataFrame, site: np.ndarray, complete_call: np.ndarray) -> pd.DataFrame:
    has_failed = rows["busy_ns"] != NONE
    busy_ns = rows["busy_ns"].where(has_failed, rows["end_ns"] - rows["start_ns"])
    completes = np.isin(np.arange(len(rows)), complete_call)
    return table(
        "calls",
        **rows[["rank", "lane", "function", "role", "start_ns", "end_ns", "count"]],
        site=site,
        busy_ns=busy_ns,
        spin_ns=rows["spin_ns"].clip(0, 2**31 - 1),
        longest_ns=np.maximum(rows["longest_ns"], busy_ns // rows["count"].clip(lower=1)),
        empty=(has_failed | (rows["role"] == "test") & (rows["request"] == NONE)) & ~completes,
    )


def calls_and_posts(events: pd.DataFrame, run: Profiles) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Trace.calls and Trace.sites, and the operations as the file describes them.

    The events have lanes, and give their columns up.
    """
    events, first = _in_order(events)
    _resolve_starts(events)
    rows = np.flatnonzero((events["kind"] != "") & (events["peer"] != NO_PEER))
    ends = _completions(
        events,
        rows_of(events, rows, [*_OF_REQUEST, "role", "state", "kind", "call"]),
        rows_of(events, first, ["rank", "lane", "role", "start_ns", "end_ns"]),
    )
    posts = rows_of(events, rows, ["rank", "call", "start_ns"])
    for column in ("kind", "probed_ns", "made_by", "state", *_ENVELOPE):
        posts[column] = reordered(events.pop(column).to_frame(), rows)[column]
    usual = np.array(["complete", "pending"], object)[(ends["complete_call"] == NONE).astype(np.int8)]
    posts = posts.rename(columns={"made_by": "function", "call": "post_call", "start_ns": "post_ns"})
    posts = posts.assign(**as_table(ends | {"state": np.where(posts["state"] != "", posts["state"], usual)}))
    calls = reordered(events, first)
    site, sites = _sites(calls, run)
    return _calls(calls, site, ends["complete_call"]), sites, posts
