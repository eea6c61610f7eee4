"""Lines whose MPI-IO takes a notable part of the run.

It is about calls, as opening, syncing and closing a file post no operation.
"""

import numpy as np

from overlaptrace.analysis.account import account
from overlaptrace.analysis.evidence import OBSERVED, Evidence
from overlaptrace.analysis.findings.rule import Found, Hits, Rule, Wording
from overlaptrace.analysis.thresholds import SMALL_ACCESS_BYTES
from overlaptrace.units import format_bytes, format_seconds


def _remedy(function: str, mean_bytes: float) -> str:
    if not mean_bytes:
        return "Open, sync and close files less often: each makes the ranks wait for the file system."
    if mean_bytes < SMALL_ACCESS_BYTES:
        collective = "" if "_all" in function else ", or use the collective calls so that MPI can merge them"
        return f"Gather the data into fewer, larger accesses{collective}."
    if "read" in function:
        return "Read less, or start the read earlier with a nonblocking call."
    return "Write less or less often, or hand the data to ranks or a thread that do nothing but write."


def detect(evidence: Evidence) -> Hits | None:
    pieces, calls = evidence.activity.file_io, evidence.trace.calls
    if not len(pieces.call):
        return None
    call, number = np.unique(pieces.call, return_inverse=True)
    cost_ns = np.bincount(number, evidence.derived(account).file_io.within(pieces.start, pieces.end))
    accesses = evidence.operations.has("kind", "io")
    ended_in, sizes = evidence.operations.complete_call[accesses] + 1, evidence.lifetimes.size[accesses]
    addends = {
        "calls": evidence.calls.count[call],
        "accesses": np.bincount(ended_in, minlength=len(calls) + 1)[call + 1],
        "bytes": np.bincount(ended_in, sizes, len(calls) + 1)[call + 1],
    }
    keys = {"function": calls["function"].iloc[call].to_numpy(object)}
    return Hits(None, call, cost_ns, OBSERVED, keys=keys, addends=addends)


def describe(found: Found) -> Wording:
    count, size, ns = (found.totals[name] for name in ("calls", "bytes", "cost_ns"))
    by_function = found.cost_by("function").sort_values(ascending=False, kind="stable")
    functions = by_function.index[by_function > 0].tolist()
    moved = f", and moved {format_bytes(size)} at {format_bytes(size / (ns * 1e-9))}/s a rank" if size else ""
    return Wording(
        "Ranks wait for the file system, with no compute beside it.",
        f"{int(count):,} call{'s' * (count != 1)} of {', '.join(functions)} took "
        f"{format_seconds(ns * 1e-9 / count)}{' each' * (count != 1)}{moved}.",
        _remedy(functions[0], size / max(found.totals["accesses"], 1)),
        calls=int(count),
    )


RULE = Rule("file-io", detect, describe, has_own_cost=True, depth=1)
