"""Matches the imported processes, puts them on one clock, and builds the Trace."""

import dataclasses

import numpy as np
import pandas as pd

from overlaptrace.arrays.columns import Columns, concatenate, select
from overlaptrace.read.causality import causal_pairs
from overlaptrace.read.communicators import Communicator
from overlaptrace.read.device_tables import is_collective_kernel, look_up, with_devices
from overlaptrace.read.importers.alignment import Alignment, aligned, clock_numbers
from overlaptrace.read.importers.collective_kernels import (
    CLOCK_SLACK_NS,
    clock_bounds,
    collective_kernels,
    matched_kernels,
)
from overlaptrace.read.importers.completions import settled
from overlaptrace.read.importers.functions import is_named
from overlaptrace.read.importers.kernel_sites import with_kernel_sites
from overlaptrace.read.importers.large_tables import joined
from overlaptrace.read.importers.messages import matched
from overlaptrace.read.importers.mpi_calls import calls_and_posts
from overlaptrace.read.importers.notes import notes_on_posts, notes_on_ranks, untimed
from overlaptrace.read.importers.one_run import MOST_RANKS, check_offsets, numbered, spans_of
from overlaptrace.read.importers.profile import TABLES, Profile, Profiles
from overlaptrace.read.importers.senders import with_senders
from overlaptrace.trace import NONE, SCHEMA, Trace, number_hosts, table
from overlaptrace.units import counted

_TIMES = ("start_ns", "end_ns", "post_ns", "complete_ns", "latest_ns")


def _taken(ranks: dict[int, Profile], name: str, origin_ns: int) -> pd.DataFrame:
    """One table of all ranks. The profiles give theirs up, since it may be most of the memory in use."""
    parts = []
    for rank, profile in ranks.items():
        rows, shift = getattr(profile, name), profile.epoch_ns - origin_ns
        setattr(profile, name, rows[:0].copy())
        shifted = {edge: rows[edge] + shift for edge in ("start_ns", "end_ns") if len(rows)}
        parts.append(rows.assign(rank=rank, **shifted))
        del rows, shifted
    return joined(parts)


def _stretches(ranks: dict[int, Profile], name: str, origin_ns: int) -> pd.DataFrame:
    """From one of the profiles' lists of starts and ends."""
    rows = [
        (rank, *(own.epoch_ns - origin_ns + time_ns for time_ns in edges))
        for rank, own in ranks.items()
        for edges in sorted(getattr(own, name))
    ]
    return pd.DataFrame(np.array(rows, np.int64).reshape(-1, 3), columns=["rank", "start_ns", "end_ns"])


def _on_trace(rows: pd.DataFrame, clocks: Alignment) -> pd.DataFrame:
    rank, times = rows["rank"].to_numpy(), rows.columns.intersection(_TIMES)
    return rows.assign(**{name: clocks.on_trace(rank, rows[name].to_numpy()) for name in times})


def _communicators(communicators: list[Communicator], hosts: tuple[str, ...]) -> pd.DataFrame:
    host = number_hosts(hosts)
    return table(
        "communicators",
        name=[own.name for own in communicators],
        members=pd.Series([own.members for own in communicators], dtype=object),
        inter=[own.inter for own in communicators],
        cross_node=[len(set(host[own.members].tolist()) - {NONE}) > 1 for own in communicators],
    )


def _clocks(
    run: Profiles, spans: pd.DataFrame, clock: np.ndarray, posts: pd.DataFrame, of_kernels: Columns
) -> Alignment:
    """From the matches that need no clock, in channels that pair off."""
    posts = with_senders(posts if clock.any() else posts[:0], len(spans) == len(clock), None)
    is_unsure = posts["rank"].isin(posts["rank"][posts["is_inferred"]]) & (posts["kind"] == "receive")
    # A Wait's receives end together, so it does not matter which of them got which message.
    is_unsure &= ~posts["is_end_guessed"]
    # A receive that is left over, as one from MPI_PROC_NULL is, may have put the others out by one.
    is_left = posts["is_end_guessed"] & (posts["kind"] == "receive") & (posts["peer"] == NONE)
    is_unsure |= (
        posts["is_end_guessed"] & posts["rank"].isin(posts["rank"][is_left]) & (posts["kind"] != "send")
    )
    operations = select(
        matched(posts.assign(complete_ns=posts["latest_ns"]), (), None), ~is_unsure.to_numpy()
    )
    inter = np.array([*(own.inter for own in run.communicators), True])
    functions = pd.unique(posts["function"])
    pairs = concatenate([causal_pairs(operations, None, functions, inter, clock), of_kernels])
    return aligned(spans, clock, pairs, run.sets_clocks)


def _operations(posts: pd.DataFrame, found: Columns) -> pd.DataFrame:
    partner, size = found["partner"], posts["bytes"].to_numpy()
    # A profiler may give the room in a receive's buffer, and not what arrived.
    is_sent = (posts["kind"] == "receive") & (partner != NONE) & (size[partner] != NONE)
    size = np.where(is_sent & ((size <= 0) | (size > size[partner])), size[partner], size)
    columns = dict(posts[posts.columns.intersection(list(SCHEMA["operations"]))].items())
    return table(
        "operations", **columns | {"bytes": size, "partner": partner, "collective": found["collective"]}
    )


def _with_collectives(trace: Trace, kernels: pd.DataFrame, tied: np.ndarray) -> Trace:
    """Adds what is known of these kernels, which are on the trace's clock, to its device_work."""
    work = trace.device_work
    own = work[is_collective_kernel(work)]
    own = own.assign(row=own.index, device=trace.lanes["device"].to_numpy()[own["lane"]])
    keys = ["rank", "device", "start_ns", "end_ns"]
    kernels = kernels.set_axis(look_up(kernels, own, keys, "row"))
    kernels = kernels[(kernels.index != NONE) & ~kernels.index.duplicated()]
    number, last = matched_kernels(kernels, tied), np.full(len(work), NONE, np.int32)
    if len(number):
        last[number.index] = number.map(work["start_ns"][number.index].groupby(number).idxmax())
    inferred = int((~kernels["is_closed"][number.index]).sum())
    note = (
        f"The files do not say which ranks took part in {counted(inferred, 'communication kernel')}. "
        "Those that ran at one time and ended together are taken for one collective."
    )
    trace = dataclasses.replace(
        trace,
        device_work=work.assign(last_arrival=last),
        import_notes=(*trace.import_notes, *[note] * bool(inferred)),
    )
    return with_kernel_sites(trace, kernels["operation"])


def _thread_lanes(ranks: dict[int, Profile]) -> pd.DataFrame:
    """The rank, thread, main and lane of each main thread, and of each other that called MPI."""
    rows = [
        (rank, thread, thread == main)
        for rank, profile in ranks.items()
        for main in [profile.main_thread]
        for thread in dict.fromkeys([main, *profile.mpi["thread"].unique().tolist()])
    ]
    return pd.DataFrame(rows, columns=["rank", "thread", "main"]).assign(lane=np.arange(len(rows)))


def assemble(run: Profiles) -> Trace:
    """It empties the profiles' tables."""
    ranks = numbered(run.processes)
    held, threads, (origin, spans) = list(ranks.values()), _thread_lanes(ranks), spans_of(ranks)
    gpu, (gaps, notes) = [profile.gpu for profile in held], untimed(held)
    size = max(max(ranks) + 1, *(min(profile.world_size, MOST_RANKS) for profile in held))
    work, device_calls, ranges, mpi = (_taken(ranks, name, origin) for name in TABLES)
    size = max(size, min(int(mpi["peer"].to_numpy().max(initial=0)) + 1, MOST_RANKS))
    hosts = tuple(ranks[rank].host if rank in ranks else "" for rank in range(size))

    mpi = mpi.assign(
        lane=look_up(mpi, threads, ["rank", "thread"], "lane").astype(np.int32),
        rank=mpi["rank"].astype(np.int32),
        comm=mpi["comm"].astype(np.int32),
        peer=mpi["peer"].mask(mpi["peer"] >= size, NONE).astype(np.int32),
        tag=mpi["tag"].mask(mpi["tag"] >= 2**31, NONE).astype(np.int32),
        bytes=mpi["bytes"].clip(NONE, 2**50),
        bytes_received=mpi["bytes_received"].clip(0, 2**50),
    ).drop(columns="thread")
    calls, sites, posts = calls_and_posts(mpi, run)
    is_init = is_named(calls["function"], "init(_thread)?")
    pauses, others = (_stretches(ranks, name, origin) for name in ("pauses", "other_threads"))
    whole = set(calls["rank"][is_init].tolist()) - set(pauses["rank"])
    kernels, clock = (
        collective_kernels(work, _taken(ranks, "collectives", origin)),
        clock_numbers(ranks, size),
    )
    bounds, tied = clock_bounds(kernels, clock)
    clocks = _clocks(run, spans, clock, posts, bounds)
    check_offsets(held, clocks.offset_ns)
    work, device_calls, ranges, calls, posts, kernels = (
        _on_trace(rows, clocks) for rows in (work, device_calls, ranges, calls, posts, kernels)
    )
    took = calls["end_ns"] - calls["start_ns"]
    busy_ns = np.where(calls["count"] > 1, np.minimum(calls["busy_ns"], took), took)
    calls = calls.assign(busy_ns=busy_ns, longest_ns=np.minimum(calls["longest_ns"], busy_ns))
    slack_ns = CLOCK_SLACK_NS + 2 * int(np.nan_to_num(clocks.error_ns).max())
    posts = with_senders(posts, len(ranks) == size and not run.gaps, slack_ns)
    found = matched(posts, whole, slack_ns)
    found = {name: found[name] for name in ("partner", "collective")}
    calls, posts = settled(calls, posts, found["partner"], CLOCK_SLACK_NS)

    start, end = (
        pd.Series(clocks.on_trace(spans.index.to_numpy(), spans[e].to_numpy()), spans.index) for e in spans
    )
    start.update(calls[is_init].groupby("rank")["end_ns"].min())
    end.update(calls[calls["function"] == "MPI_Finalize"].groupby("rank")["start_ns"].max())
    trace = Trace(
        ranks=table(
            "ranks",
            rank=list(ranks),
            host=[profile.host for profile in held],
            pid=[profile.pid for profile in held],
            start_ns=start,
            end_ns=np.maximum(start, end),
            clock_error_ns=clocks.error_ns,
            clock_offset_ns=clocks.offset_ns,
            clock_drift=clocks.drift,
            gpu=gpu,
            gpu_problem=[
                "the file shows use of a GPU, but no kernels with a time" * (own == "absent") for own in gpu
            ],
        ),
        lanes=table(
            "lanes",
            rank=threads["rank"],
            main=threads["main"],
            name=np.where(threads["main"], "main thread", "thread " + threads["thread"].astype(str)),
        ),
        sites=sites,
        calls=calls,
        operations=_operations(posts, found),
        communicators=_communicators(run.communicators, hosts),
        pauses=table("pauses", **_on_trace(pauses, clocks)),
        unsampled=table(
            "unsampled", **_on_trace(others, clocks), cpu_ns=others["end_ns"] - others["start_ns"]
        ),
        hosts=hosts,
        gaps=(*run.gaps, *gaps),
        imported_from=run.profiler,
        import_notes=(*notes_on_posts(posts), *run.notes, *notes_on_ranks(run, clocks.offset_ns), *notes),
        lacks_failed_polls=run.lacks_failed_polls,
    )
    lanes = {(rank, thread): lane for rank, thread, lane in threads[["rank", "thread", "lane"]].to_numpy()}
    return _with_collectives(with_devices(trace, work, device_calls, ranges, lanes), kernels, tied)
