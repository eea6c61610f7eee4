"""What an MPI function does, for profilers that give only its name."""

import functools
import re

import numpy as np
import pandas as pd

_COLLECTIVE = r"(neighbor_)?(barrier|bcast|(all)?(gather|reduce|toall)|scatter|(ex)?scan)\w*"
_CONSTRUCTOR = r"(inter)?comm_(dup|split|create|merge)\w*|cart_(create|sub)|(dist_)?graph_create\w*"
# The first match gives a function's role, and the kind of operation that it posts.
_FUNCTIONS = [
    (r"init(_thread)?|finalize|abort", "lifecycle", ""),
    (r"\w+_init|reduce_local|\w+_(create|free)_(errhandler|keyval)", "local", ""),
    (r"start(all)?", "post", "other"),
    (r"i[bsr]?send\w*", "post", "send"),
    (r"im?recv", "post", "receive"),
    (f"i{_COLLECTIVE}", "post", "collective"),
    (r"[bsr]?send\w*", "blocking", "send"),
    (r"m?recv", "blocking", "receive"),
    (_COLLECTIVE, "blocking", "collective"),
    (rf"{_CONSTRUCTOR}|win_(create\w*|allocate\w*|free)|buffer_detach", "blocking", ""),
    (r"comm_idup\w*|pready\w*", "post", ""),
    (r"wait(all|any|some)?|win_(fence|flush\w*|unlock\w*|complete|wait)", "wait", ""),
    (r"test(all|any|some)?|parrived|request_get_status\w*|win_test", "test", ""),
    (r"i?m?probe", "probe", ""),
    (r"r?(put|accumulate)", "post", "put"),
    (r"r?get(_accumulate)?|fetch_and_op|compare_and_swap", "post", "get"),
    (r"file_\w+", "io", ""),
]


def _stem(function: str) -> str:
    """Fortran's names come in any case, and with underscores at the end."""
    return re.sub(r"(_f08(ts)?|_c|_)*$", "", function.lower()).removeprefix("mpi_")


def standard_name(function: str) -> str:
    return f"MPI_{_stem(function).capitalize()}" if function[:4].lower() == "mpi_" else function


@functools.cache
def role_and_kind(function: str) -> tuple[str, str]:
    """A Start has the kind "other", and a function that posts nothing has none."""
    found = ((role, kind) for shape, role, kind in _FUNCTIONS if re.fullmatch(shape, _stem(function)))
    return next(found, ("local", ""))


def is_named(functions: pd.Series, pattern: str) -> np.ndarray:
    """The pattern is for the name in lower case, without MPI_."""
    codes, names = pd.factorize(functions)
    return np.array([bool(re.fullmatch(pattern, _stem(name))) for name in names], bool)[codes]


def with_own_sizes(rows: pd.DataFrame, ranks: np.ndarray) -> pd.DataFrame:
    """Score-P and Nsight Systems count a collective's bytes once for each rank that gets them, where a Trace
    has the sizes of the rank's own buffers. `ranks` is the size of each row's communicator, or 0 if unknown.

    With MPI_IN_PLACE they leave out the rank itself, which shows only if the count does not divide.
    """
    sent, received = (rows[name].to_numpy().clip(0) for name in ("bytes", "bytes_received"))

    def each(total: np.ndarray) -> np.ndarray:
        return total // np.maximum(np.where(total % np.maximum(ranks, 1), ranks - 1, ranks), 1)

    scanned, exscanned = ((sent + received) // np.maximum(ranks + more, 1) for more in (1, -1))
    cases = {
        "bcast": (np.where(sent > 0, each(sent), 0), np.where(sent > 0, 0, received)),
        "reduce": (np.where(sent > 0, sent, each(received)), each(received)),
        "allreduce": (each(sent), each(received)),
        "allgatherv?": (each(sent), received),
        "reduce_scatter(_block)?": (sent, each(received)),
        "scan": (scanned, scanned),
        "exscan": (exscanned, exscanned * (received > 0)),
    }
    sizes = np.array([sent, received])
    for name, own in cases.items():
        sizes = np.where(is_named(rows["function"], f"i?{name}(_init)?"), own, sizes)
    return rows.assign(bytes=sizes[0], bytes_received=sizes[1])
