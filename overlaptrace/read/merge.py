"""Merges a block of decoded ranks into a Trace: one numbering, matched operations, one clock."""

import dataclasses
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from overlaptrace.read import format as fmt
from overlaptrace.read.catalogue import Catalogue, Names, catalogue
from overlaptrace.read.causality import collective_pairs, message_pairs, ping_pairs
from overlaptrace.read.clocks import Clock
from overlaptrace.read.columns import Columns, concatenate
from overlaptrace.read.files import Launch
from overlaptrace.read.format import Op
from overlaptrace.read.gpu import DecodedGpu, first_ns, joined_tables, sync_sites, with_gpu
from overlaptrace.read.join import join
from overlaptrace.read.left_out import add_up
from overlaptrace.read.matching import match_collectives, match_messages
from overlaptrace.read.rank import DecodedRank
from overlaptrace.read.samples import samples_table
from overlaptrace.read.timebase import find_hosts, fit_clocks, to_one_clock
from overlaptrace.team import Team
from overlaptrace.team.routes import Numbering
from overlaptrace.trace import NONE, OPERATION_KINDS, OPERATION_STATES, SCHEMA, LeftOut, Trace, table
from overlaptrace.units import format_ranks

_KIND_CODES = np.array(
    [
        OPERATION_KINDS.index(op.name.lower().removeprefix("partitioned_"))
        if Op.SEND <= op < Op.SYNC
        else NONE
        for op in Op
    ],
    np.int8,
)
# These keep their own type, since the blocks of a job may have more operations than an int32 can number.
_WIDENED = {"partner", "collective"}


class _Account(NamedTuple):
    """What a block has to say of the job as a whole."""

    facts: dict[str, str]  # of its first rank
    links: Columns
    gaps: tuple[list[str], ...]  # by kind
    absent: list[int]
    fates: dict[str, list[int]]
    left_out: list[LeftOut]
    watch_thinned: bool


def _overhead_ns(facts: dict[str, str]) -> int:
    text = facts.get("overhead_ns", "")[:18]
    return int(text) if text.isdecimal() else NONE


def _starved_ns(facts: dict[str, str]) -> int:
    start, end = (facts.get(f"starved_at_{moment}", "")[:18] for moment in ("start", "end"))
    return max(int(end) - int(start), 0) if start.isdecimal() and end.isdecimal() else NONE


def _frame(name: str, columns: Columns, functions: list[str]) -> pd.DataFrame:
    """A table of the Trace. Categorical columns arrive as codes."""
    kept: dict[str, object] = {}
    for column, (dtype, _) in SCHEMA[name].items():
        if column == "function":
            kept[column] = pd.Categorical.from_codes(columns[column], pd.Index(functions, dtype=object))
        elif isinstance(dtype, pd.CategoricalDtype) and columns[column].dtype != object:
            kept[column] = pd.Categorical.from_codes(columns[column], dtype=dtype)
        elif column not in _WIDENED or columns[column].dtype == dtype:
            kept[column] = columns[column]
    frame = table(name, **kept)
    for column in _WIDENED.intersection(SCHEMA[name]):
        if column not in kept:
            frame[column] = pd.Series(columns[column], copy=False)
    return frame


def _ranks_table(
    columns: Columns, ranks: list[DecodedRank], gpus: list[DecodedGpu], launch: Launch, absent: list[int]
) -> pd.DataFrame:
    present = table(
        "ranks",
        **columns,
        world=[rank.process.world for rank in ranks],
        host=[rank.process.main.host for rank in ranks],
        pid=[rank.process.main.pid for rank in ranks],
        ended=[rank.ended for rank in ranks],
        running=[rank.running for rank in ranks],
        recording_stopped=[bool(rank.process.main.stop_reason) for rank in ranks],
        mpi=[" ".join(rank.facts.get("mpi", "").split()) for rank in ranks],
        starved_ns=[_starved_ns(rank.facts) for rank in ranks],
        overhead_ns=[_overhead_ns(rank.facts) for rank in ranks],
        rdma=[rank.facts.get("rdma") == "1" for rank in ranks],
        threads=[rank.thread_recording for rank in ranks],
        gpu=[gpu.state for gpu in gpus],
        gpu_problem=[gpu.problem for gpu in gpus],
    )
    missing = table("ranks", rank=absent, world=[launch.worlds[rank] for rank in absent], ended="missing")
    return pd.concat([present, missing]).sort_values("rank", ignore_index=True) if absent else present


def _lanes_table(ranks: list[DecodedRank]) -> pd.DataFrame:
    files = [(rank.process.rank, header) for rank in ranks for header in rank.process.files]
    names = {fmt.ThreadRole.MAIN.value: "main thread", fmt.ThreadRole.RECORDER.value: "recorder"}
    return table(
        "lanes",
        rank=[rank for rank, _ in files],
        name=[names.get(header.thread_role, f"thread {header.thread}") for _, header in files],
        main=[header.thread_role == fmt.ThreadRole.MAIN for _, header in files],
    )


def _fates(ranks: list[DecodedRank]) -> dict[str, list[int]]:
    """Sentences with a place for the ranks that did not end well."""
    fates = defaultdict(list)
    for rank in ranks:
        for doubt in rank.doubts:
            fates[doubt].append(rank.process.rank)
        if reason := rank.process.main.stop_reason:
            fate = f"Recording stopped early on {{}}, as {fmt.STOP_REASONS.get(reason, 'it failed')}."
        elif rank.running:
            fate = "The job is still running on {}."
        elif rank.ended == "aborted":
            fate = "MPI_Abort was called on {}."
        elif rank.ended == "unfinished":
            fate = "MPI_Finalize did not finish on {}."
        else:
            continue
        fates[fate].append(rank.process.rank)
    return fates


def _job(accounts: list[_Account], launch: Launch) -> Trace:
    """A Trace with no ranks: what all blocks have in common."""
    absent = [rank for account in accounts for rank in account.absent]
    fates = defaultdict(list, {"The trace lacks {}: lost, or not traced.": absent} if absent else {})
    for account in accounts:
        for fate, numbers in account.fates.items():
            fates[fate] += numbers
    facts, links = accounts[0].facts, _frame("links", concatenate([a.links for a in accounts]), [])
    gaps_by_kind = zip(*(account.gaps for account in accounts), strict=True)
    left_out = [part for account in accounts for part in account.left_out]
    start_ns, end_ns = launch.dropped_ns or (0, 0)
    return Trace(
        ranks=table("ranks"),
        lanes=table("lanes"),
        links=table(
            "links", **links.groupby(["scope", "bytes"], observed=True, as_index=False).mean().round()
        ),
        hosts=launch.hosts,
        gaps=(
            *launch.gaps,
            *(gap for of_blocks in gaps_by_kind for gaps in of_blocks for gap in gaps),
            *(fate.format(format_ranks(numbers)) for fate, numbers in fates.items()),
        ),
        settings={name[4:]: value for name, value in facts.items() if name.startswith("env.")},
        watch=facts.get("watch", "off"),
        watch_thinned=any(account.watch_thinned for account in accounts),
        transport=facts.get("transport", "").strip(),
        command=facts.get("program", ""),
        left_out=dataclasses.replace(add_up(left_out), start_ns=start_ns, end_ns=end_ns)
        if left_out
        else None,
        jobs=launch.jobs,
        job=launch.job,
    )


def _match(team: Team, tables: dict[str, Columns], first_rank: int, complete: bool) -> Numbering:
    operations, skipped = tables["operations"], tables.pop("skipped")
    numbering = Numbering(team, len(operations["kind"]))
    first_ranks = team.combine(first_rank, np.array)
    operations["partner"] = team.park(match_messages(numbering, operations, skipped, first_ranks, complete))
    operations["collective"] = team.park(match_collectives(team, operations, skipped))
    del operations["order_ns"], operations["channel"]
    return numbering


def _align(
    numbering: Numbering, tables: dict[str, Columns], ranks: list[DecodedRank], names: Catalogue, size: int
) -> None:
    team, operations, pings = numbering.team, tables["operations"], tables.pop("pings")
    hosts, clocks = find_hosts(team, ranks, size), [Clock()]
    if len(hosts.first_ns) > 1:
        inter = names.communicators["inter"].to_numpy()
        pairs = [
            ping_pairs(team, pings, hosts.of_rank),
            team.park(message_pairs(numbering, operations, hosts.of_rank)),
            collective_pairs(team, operations, names.functions, inter, hosts.of_rank),
        ]
        clocks = fit_clocks(team, hosts, pairs)
    to_one_clock(tables, ranks, hosts, clocks)


def merge(
    team: Team,
    ranks: list[DecodedRank],
    gpus: list[DecodedGpu],
    absent: list[int],
    launch: Launch,
    folder: Path,
) -> Trace:
    """`absent` has the ranks that were asked for and have no files. The decoded tables are used up."""
    joined = join(ranks, launch)
    tables = team.park(joined.tables | joined_tables(ranks, gpus))
    for rank, gpu in zip(ranks, gpus, strict=True):
        rank.first_ns = first_ns(rank, gpu)
        gpu.tables.clear()
    sites, own_names = joined.sites, Names(joined.sites, sync_sites(tables), joined.directory)
    gaps = (
        [gap for rank in ranks for gap in rank.gaps],
        [gap for gpu in gpus for gap in gpu.gaps],
        joined.gaps,
    )
    del joined

    team.reached(0.2, "Matching messages")
    account = _Account(
        ranks[0].facts,
        tables.pop("links"),
        gaps,
        absent,
        _fates(ranks),
        [rank.left_out for rank in ranks if rank.left_out],
        any("watch_thinned" in rank.facts for rank in ranks),
    )
    job = team.combine(account, lambda accounts: _job(accounts, launch))
    names = team.combine(own_names, lambda blocks: catalogue(blocks, launch.hosts, folder))
    names.apply(team.index, sites, tables)
    tables = team.park(tables)
    numbering = _match(team, tables, ranks[0].process.rank, job.complete)
    team.reached(0.3, "Aligning clocks")
    _align(numbering, tables, ranks, names, len(launch.worlds))

    samples = samples_table(team, tables.pop("samples"), ranks, folder)

    operations = tables["operations"]
    operations["kind"] = _KIND_CODES.take(operations["kind"])
    if (cancelled := operations["state"] == OPERATION_STATES.index("cancelled")).any():
        operations["bytes"] = np.where(cancelled, 0, operations["bytes"])
    frames = {
        name: _frame(name, tables[name], names.functions)
        for name in ("calls", "operations", "landings", "regions", "pauses", "thread_states", "unsampled")
    }
    trace = dataclasses.replace(
        job,
        ranks=_ranks_table(tables["ranks"], ranks, gpus, launch, absent),
        lanes=_lanes_table(ranks),
        sites=names.sites,
        communicators=names.communicators,
        samples=samples,
        **frames,
    )
    return team.park(with_gpu(trace, tables, ranks, names.row_of_sync_site))
