"""Where each rank that did not finish was last seen, whom it waited for, and whether that is a deadlock."""

import functools
import graphlib

import numpy as np
import pandas as pd

from overlaptrace.analysis.results import LastCall, Postmortem
from overlaptrace.analysis.thresholds import SHORTEST_HANG_SECONDS
from overlaptrace.trace import NONE, Trace
from overlaptrace.units import format_bytes, format_ranks

_WAITS_FOR_ANY = ("MPI_Waitany", "MPI_Waitsome")


class _Waits:
    """What holds up an operation."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        # All ranks that wait in one collective wait for the same ones.
        self._known: dict[tuple[int, int, str], tuple[str, list[int], bool]] = {}
        operations = trace.operations
        number = operations["collective"].to_numpy()
        stuck = number[(operations["state"] == "pending").to_numpy() & (number != NONE)]
        self._arrived = {
            number: (rows["rank"].to_numpy(), rows["function"].to_numpy())
            for number, rows in operations[np.isin(number, stuck)].groupby("collective")
        }

    def _members(self, operation: pd.Series) -> np.ndarray:
        if operation["comm"] == NONE:
            return np.zeros(0, int)
        return self._trace.communicators["members"].iat[operation["comm"]]

    def _of_collective(self, operation: pd.Series) -> tuple[str, list[int], bool]:
        ranks, functions = self._arrived.get(operation["collective"], (np.zeros(0, int), np.zeros(0, object)))
        if (differs := functions != operation["function"]).any():
            other = functions[differs][0]
            astray = ranks[functions == other].tolist()
            return f"{format_ranks(astray)}, which called {other} instead", astray, False
        absent = np.setdiff1d(self._members(operation), ranks).tolist()
        words = f"{format_ranks(absent)} to arrive" if absent else "a collective that all ranks have entered"
        # A neighbourhood collective needs only some of them, and the trace does not say which.
        return words, absent, "eighbor" in operation["function"]

    def of(self, operation: pd.Series) -> tuple[str, list[int], bool]:
        """In words; the ranks that have yet to post their part; and whether any one of them would do."""
        kind, peer = operation["kind"], int(operation["peer"])
        if kind == "collective":
            if (
                key := (operation["comm"], operation["collective"], operation["function"])
            ) not in self._known:
                self._known[key] = self._of_collective(operation)
            return self._known[key]
        if kind not in ("send", "receive", "probe") or operation["function"].startswith("MPI_Win_"):
            return "", [], False
        tag = "any tag" if operation["tag"] == NONE else f"tag {operation['tag']}"
        is_unsized = kind == "probe" or operation["bytes"] == NONE
        details = tag if is_unsized else f"{tag}, {format_bytes(operation['bytes'])}"
        who = "any rank" if peer == NONE else f"rank {peer}"
        if operation["partner"] != NONE:
            return (
                f"a message {'to' if kind == 'send' else 'from'} {who} ({details}) that both have posted",
                [],
                False,
            )
        words = f"{who} to {'receive' if kind == 'send' else 'send'} ({details})"
        if peer == NONE:
            return words, np.setdiff1d(self._members(operation), [operation["rank"]]).tolist(), True
        return words, [peer], False


def _last_calls(trace: Trace, unfinished: pd.Series) -> pd.DataFrame:
    """Each open call, and the latest call of each rank that has none."""
    calls = trace.calls[trace.calls["rank"].isin(unfinished)]
    latest = calls.loc[calls.groupby("rank")["end_ns"].idxmax()]
    # A rank that was paused since then may have been in any call.
    paused_at = trace.pauses.groupby("rank")["start_ns"].max().reindex(latest["rank"], fill_value=-1)
    latest = latest[paused_at.to_numpy() < latest["start_ns"].to_numpy()]
    is_open = calls[calls["open"]]
    return pd.concat([is_open, latest[~latest["rank"].isin(is_open["rank"])]]).sort_values(
        "rank", kind="stable"
    )


def _cycle(needs: dict[int, list[int]]) -> tuple[int, ...]:
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][:0:-1]
        first = cycle.index(min(cycle))
        return tuple(cycle[first:] + cycle[:first])
    return ()


def unfinished_ranks(trace: Trace) -> pd.Series:
    ranks = trace.ranks.set_index("rank")
    return ranks.index[
        ranks["ended"].isin(["unfinished", "aborted"]) & ~ranks["recording_stopped"]
    ].to_series()


def postmortem(trace: Trace) -> Postmortem:
    """The end of a trace is enough, with the operations that never ended."""
    ranks, unfinished = trace.ranks.set_index("rank"), unfinished_ranks(trace)
    if unfinished.empty:
        return Postmortem()
    waits, end_ns = _Waits(trace), int(ranks["end_ns"].max())
    pending = trace.operations[trace.operations["state"] == "pending"]
    pending_of = dict(list(pending.groupby("rank")))
    calls = _last_calls(trace, unfinished)
    finalizing = set(calls["rank"][calls["open"] & (calls["function"] == "MPI_Finalize")].tolist())
    threads = trace.calls[trace.calls["role"] != "local"].groupby("rank")["lane"].nunique()

    @functools.cache
    def not_finalizing(world: int) -> list[int]:
        return sorted(set(unfinished[ranks["world"] == world]) - finalizing)

    found, needs = [], {}
    for row, call in calls.iterrows():
        rank, function = int(call["rank"]), call["function"]
        tests = call["role"] == "test" or function == "MPI_Win_test"
        state = "open" if call["open"] else "polling" if call["empty"] and tests else "returned"
        own = pending_of.get(rank, pending[:0])
        any_will_do = state == "polling" or (
            state == "open" and (function in _WAITS_FOR_ANY or call["role"] == "test")
        )
        awaited = own if any_will_do else own[(own["complete_call"] == row) & (state == "open")]
        held = [waits.of(operation) for _, operation in awaited.head(256).iterrows()]
        if rank in finalizing:
            others = not_finalizing(ranks["world"][rank])
            held = [(f"{format_ranks(others)} to finalize", others, False)] if others else []
        held.sort(key=lambda hold: not hold[1])
        blockers = {peer for _, peers, _ in held for peer in peers}
        certain = {peer for _, peers, either in held if not either or len(peers) == 1 for peer in peers}
        if any_will_do and (len(blockers) > 1 or not all(peers for _, peers, _ in held)):
            certain = set()
        seconds = (end_ns - int(call["start_ns"])) * 1e-9
        # A polling rank is free to do something else, and so is another thread.
        if (
            state == "open"
            and call["role"] != "test"
            and threads.get(rank, 1) == 1
            and (seconds >= SHORTEST_HANG_SECONDS or not ranks["running"][rank])
        ):
            needs[rank] = sorted(certain)

        buffers = own[(own["post_call"] == row) | own.index.isin(awaited.index)]
        buffers = buffers[(buffers["bytes"] + buffers["bytes_received"] > 0) & (state != "returned")]
        phrases = list(dict.fromkeys(words for words, _, _ in held if words))
        found.append(
            LastCall(
                rank=rank,
                function=function,
                site=trace.sites["label"].iat[call["site"]] if call["site"] != NONE else "unknown place",
                state=state,
                seconds=seconds,
                memory=buffers["memory"].iloc[0] if len(buffers) else None,
                awaits=phrases[0] + f", and {len(phrases) - 1} more" * (len(phrases) > 1) if phrases else "",
                waits_for=tuple(sorted(blockers)),
            )
        )
    return Postmortem(tuple(found), _cycle(needs))
