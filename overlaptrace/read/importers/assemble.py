"""Numbers the imported processes as ranks, puts them on one clock, and builds the Trace."""

import itertools
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from overlaptrace.errors import TraceError
from overlaptrace.read.device_tables import call_kind, look_up, with_devices
from overlaptrace.read.importers import mpi_calls
from overlaptrace.trace import Trace, table

MOST_RANKS = 1 << 20
LONGEST_SPAN_NS = 30 * 86400 * 10**9
_TABLES = ("work", "calls", "ranges", "mpi")


@dataclass
class Profile:
    """One process. Its tables are read.device_tables.RAW ones, with times counted from `epoch_ns`."""

    path: Path
    profiler: str
    epoch_ns: int
    pid: int
    work: pd.DataFrame
    calls: pd.DataFrame
    ranges: pd.DataFrame
    mpi: pd.DataFrame = field(default_factory=mpi_calls.raw)
    rank: int | None = None
    world_size: int = 0
    host: str = ""
    unreadable: int = 0  # events left out for want of a valid time

    def __post_init__(self) -> None:
        for name in _TABLES:
            rows = getattr(self, name)
            valid = (rows["end_ns"] >= rows["start_ns"]) & (rows["start_ns"].abs() < 2**61)
            self.unreadable += int((~valid).sum()) * (name != "ranges")
            setattr(self, name, rows[valid])

    @property
    def is_empty(self) -> bool:
        return self.work.empty and self.mpi.empty

    def span(self) -> tuple[int, int]:
        tables = [rows for name in _TABLES if len(rows := getattr(self, name))]
        first, last = min(t["start_ns"].min() for t in tables), max(t["end_ns"].max() for t in tables)
        return self.epoch_ns + int(first), self.epoch_ns + int(last)

    @property
    def main_thread(self) -> int:
        """The one that started MPI, else the process's first, else the one that launched most."""
        if len(self.mpi):
            return int(self.mpi.sort_values("start_ns")["thread"].iat[0])
        threads = self.calls["thread"]
        return self.pid if threads.empty or (threads == self.pid).any() else int(threads.mode().iat[0])

    @property
    def gpu(self) -> str:
        if len(self.work):
            return "recorded"
        launches = any(call_kind(name) == "launch" for name in self.calls["function"].unique())
        return "absent" if launches else "none"


def _number(profiles: list[Profile]) -> dict[int, Profile]:
    """A process that does not say its rank takes the lowest that is free."""
    ranks: dict[int, Profile] = {}
    for profile in profiles:
        if profile.profiler != profiles[0].profiler:
            raise TraceError(
                f"{profiles[0].path} and {profile.path} are from different profilers; import one"
            )
        if profile.rank is None:
            continue
        if not 0 <= profile.rank < MOST_RANKS:
            raise TraceError(f"{profile.path} is damaged: it claims to be rank {profile.rank}")
        if other := ranks.get(profile.rank):
            raise TraceError(
                f"{other.path} and {profile.path} both hold rank {profile.rank}; "
                "import one file for each rank, all from one run"
            )
        ranks[profile.rank] = profile
    free = (rank for rank in itertools.count() if rank not in ranks)
    ranks |= {next(free): profile for profile in profiles if profile.rank is None}
    return dict(sorted(ranks.items()))


def _joined(ranks: dict[int, Profile], name: str, origin_ns: int) -> pd.DataFrame:
    parts = []
    for rank, profile in ranks.items():
        rows, shift = getattr(profile, name), profile.epoch_ns - origin_ns
        parts.append(rows.assign(rank=rank, start_ns=rows["start_ns"] + shift, end_ns=rows["end_ns"] + shift))
    return pd.concat(parts, ignore_index=True)


def assemble(profiles: list[Profile]) -> Trace:
    ranks = _number(profiles)
    held = list(ranks.values())
    spans = [profile.span() for profile in held]
    origin = min(first for first, _ in spans)
    if max(last for _, last in spans) - origin > LONGEST_SPAN_NS:
        raise TraceError(
            f"the events of {held[0].path}{' and the other files' * (len(held) > 1)} span over 30 days: "
            "they are damaged, or from different runs; import one run at a time"
        )
    work, calls, ranges, mpi = (_joined(ranks, name, origin) for name in _TABLES)

    mains = pd.DataFrame({"rank": list(ranks), "thread": [p.main_thread for p in held], "main": True})
    threads = pd.concat([mains, mpi[["rank", "thread"]].assign(main=False)])
    threads = threads.drop_duplicates(["rank", "thread"]).sort_values("rank", kind="stable")
    threads["lane"] = np.arange(len(threads))
    mpi["lane"] = look_up(mpi, threads, ["rank", "thread"], "lane")
    tables = mpi_calls.tables(mpi, numbered=all(profile.rank is not None for profile in held))

    start, end = (pd.Series([span[side] - origin for span in spans], list(ranks)) for side in (0, 1))
    start.update(mpi[mpi["function"].isin(["MPI_Init", "MPI_Init_thread"])].groupby("rank")["end_ns"].min())
    end.update(mpi[mpi["function"] == "MPI_Finalize"].groupby("rank")["start_ns"].max())
    size = max(max(ranks) + 1, *(min(profile.world_size, MOST_RANKS) for profile in held))
    trace = Trace(
        ranks=table(
            "ranks",
            rank=list(ranks),
            host=[profile.host for profile in held],
            pid=[profile.pid for profile in held],
            start_ns=start,
            end_ns=np.maximum(start, end),
            clock_error_ns=[0.0 if profile.path == held[0].path else np.nan for profile in held],
            gpu=[profile.gpu for profile in held],
            gpu_problem=["the file has launches, but no kernels" * (p.gpu == "absent") for p in held],
        ),
        lanes=table(
            "lanes",
            rank=threads["rank"],
            main=threads["main"],
            name=np.where(threads["main"], "main thread", "thread " + threads["thread"].astype(str)),
        ),
        **tables,
        hosts=tuple(ranks[rank].host if rank in ranks else "" for rank in range(size)),
        gaps=tuple(
            f"{profile.path.name} has {profile.unreadable:,} events with no valid time; they were left out."
            for profile in held
            if profile.unreadable
        ),
        imported_from=held[0].profiler,
    )
    lanes = {(rank, thread): lane for rank, thread, lane in threads[["rank", "thread", "lane"]].to_numpy()}
    return with_devices(trace, work, calls, ranges, lanes)
