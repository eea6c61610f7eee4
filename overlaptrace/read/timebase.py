"""Moves the times of every rank to one clock, which counts from the start of the trace."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from overlaptrace.arrays import starts_run
from overlaptrace.read.calls import NEVER
from overlaptrace.read.clocks import Clock, align, tightest
from overlaptrace.read.columns import Columns, concatenate
from overlaptrace.read.rank import DecodedRank
from overlaptrace.team import Team

_INSTANTS = ("start_ns", "end_ns", "post_ns", "complete_ns", "since_ns", "seen_ns", "time_ns")


@dataclass(frozen=True)
class Hosts:
    """The ranks that share a clock. Times are on each one's own."""

    of_rank: np.ndarray
    first_ns: np.ndarray  # its first record
    start_ns: np.ndarray  # when MPI_Init returned on its first rank
    last_ns: np.ndarray


def find_hosts(team: Team, ranks: list[DecodedRank], size: int) -> Hosts:
    def number(parts: list[Columns]) -> Hosts:
        everyone = concatenate(parts)
        host = pd.factorize(everyone.pop("domain"))[0]
        of_rank = np.zeros(size, np.int32)
        of_rank[everyone.pop("rank")] = host
        times = pd.DataFrame(everyone).groupby(host).agg({"first": "min", "start": "first", "last": "max"})
        return Hosts(of_rank, *(times[name].to_numpy() for name in times))

    own = {
        "rank": np.array([rank.process.rank for rank in ranks]),
        "domain": np.array([rank.process.main.clock_domain for rank in ranks], np.uint64),
        "first": np.array([rank.first_ns for rank in ranks]),
        "start": np.array([rank.start_ns for rank in ranks]),
        "last": np.array([rank.last_ns for rank in ranks]),
    }
    return team.combine(own, number)


def fit_clocks(team: Team, hosts: Hosts, pairs: list[Columns]) -> list[Clock]:
    """`pairs` are this block's causal pairs, between ranks. The list is used up."""
    bounds = concatenate(pairs)
    pairs.clear()
    for end, time in (("sender", "sent_ns"), ("receiver", "received_ns")):
        bounds[end] = hosts.of_rank[bounds[end]]
        bounds[time] = bounds[time] - hosts.first_ns[bounds[end]]
    bounds = tightest(bounds)
    starts, spans = (
        (time - hosts.first_ns).astype(float).tolist() for time in (hosts.start_ns, hosts.last_ns)
    )
    return team.combine(bounds, lambda parts: align(concatenate(parts), starts, spans))


def _shift(columns: Columns, hosts: Hosts, offsets: np.ndarray, drifts: np.ndarray) -> None:
    """Takes each host's offset and drift off every time."""
    rank = columns["rank"]
    firsts = np.flatnonzero(starts_run(rank))
    firsts = firsts[starts_run(hosts.of_rank[rank[firsts]])].tolist()
    for name in columns.keys() & _INSTANTS:
        shifted = np.empty(len(rank), np.int64)
        for first, end in pairwise([*firsts, len(rank)]):
            host, time = hosts.of_rank[rank[first]], shifted[first:end]
            np.subtract(columns[name][first:end], hosts.first_ns[host], out=time)
            if drifts[host]:
                time -= np.rint(drifts[host] * time).astype(np.int64)
            if offsets[host]:
                time -= offsets[host]
        shifted[columns[name] == NEVER] = NEVER
        columns[name] = shifted


def _close_open_calls(tables: dict[str, Columns], end_ns: int) -> None:
    """A call that never returned lasts to the end of the trace."""
    calls, operations, ranks = tables["calls"], tables["operations"], tables["ranks"]
    operations["complete_ns"][operations["complete_ns"] == NEVER] = end_ns
    if (is_open := calls["open"]).any():
        calls["end_ns"][is_open] = np.maximum(end_ns, calls["start_ns"][is_open])
        for name in ("busy_ns", "longest_ns"):
            calls[name] = np.where(is_open, calls["end_ns"] - calls["start_ns"], calls[name])
        ranks["end_ns"][np.isin(ranks["rank"], calls["rank"][is_open])] = end_ns


def to_one_clock(
    tables: dict[str, Columns], ranks: list[DecodedRank], hosts: Hosts, clocks: list[Clock]
) -> None:
    """Replaces the tables' times, and adds the ranks' own table."""
    numbers = np.array([rank.process.rank for rank in ranks])
    own = [clocks[host] for host in hosts.of_rank[numbers]]
    tables["ranks"] = {
        "rank": numbers,
        "start_ns": np.array([rank.start_ns for rank in ranks]),
        "end_ns": np.array([rank.end_ns for rank in ranks]),
        "clock_error_ns": np.array([clock.error_ns for clock in own]),
        "clock_offset_ns": hosts.first_ns[hosts.of_rank[numbers]]
        - hosts.first_ns[0]
        + [round(clock.offset_ns - clocks[0].offset_ns) for clock in own],
        "clock_drift": np.array([clock.drift for clock in own]),
    }
    offsets, drifts = np.array([round(c.offset_ns) for c in clocks]), np.array([c.drift for c in clocks])
    offsets -= offsets.max()
    for columns in tables.values():
        _shift(columns, hosts, offsets, drifts)
    spans = hosts.last_ns - hosts.first_ns
    _close_open_calls(tables, (spans - offsets - np.rint(drifts * spans).astype(np.int64)).max())
