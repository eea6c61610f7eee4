"""What EZTrace 2.0 does its own way.

Its requests are the addresses of the program's handles. Its few completion events name the wrong request or
hold unset memory, so none is used. An Irecv has no envelope, and a Sendrecv, a Scan and a nonblocking
collective have no event. A duplicate of a communicator passes for its parent.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from overlaptrace.read.importers.functions import is_named
from overlaptrace.read.importers.profile import Profile
from overlaptrace.trace import NONE
from overlaptrace.units import counted


def with_own_sizes(rows: pd.DataFrame, ranks: np.ndarray) -> pd.DataFrame:
    """It gives count times size on every rank, whether or not that argument is in use there."""
    sent, received, is_root = (
        rows["bytes"].to_numpy(),
        rows["bytes_received"].to_numpy(),
        rows["peer"] == rows["rank"],
    )
    cases = {
        "barrier|allreduce": (sent, received),
        "bcast": (sent * is_root, received * ~is_root),
        "reduce": (sent, received * is_root),
        "gather": (sent, received * ranks * is_root),
        "scatter": (sent * ranks * is_root, received),
        "allgather": (sent, received * ranks),
        "alltoall": (sent * ranks, received * ranks),
    }
    sizes = np.array([[NONE], [0]])
    for name, own in cases.items():
        sizes = np.where(is_named(rows["function"], name), own, sizes)
    return rows.assign(bytes=sizes[0], bytes_received=sizes[1])


def notes(profiles: Sequence[Profile]) -> Iterator[str]:
    if count := sum(int(is_named(own.mpi["function"], r"sendrecv\w*").sum()) for own in profiles):
        yield f"EZTrace records neither the peers nor the sizes of {counted(count, 'MPI_Sendrecv call')}."
