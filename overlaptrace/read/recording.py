"""A recorded trace after its scan: an index of all ranks' records, from which any piece can be cut."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from overlaptrace import native
from overlaptrace.arrays import distinct, firsts_of, in_ranges, scattered, starts_run
from overlaptrace.arrays.columns import Columns, concatenate, select
from overlaptrace.arrays.intervals import NOTHING, Axis, Intervals
from overlaptrace.read.catalogue import Catalogue
from overlaptrace.read.pieces import Piece
from overlaptrace.read.spool import Stream
from overlaptrace.read.store import Rows, TimedTable
from overlaptrace.read.timebase import Timebase
from overlaptrace.trace import NONE, SCHEMA, Trace, table
from overlaptrace.trace.window import FOREVER

# The load of a trace is kept as up to this many instants, with equally many records between them.
MOST_INSTANTS = 1 << 18
# Tables that grow slowly while a rank makes no calls.
_SPARSE = ("pauses", "thread_states")


class Span(NamedTuple):
    """A stretch of the trace's time, and its margins."""

    first_ns: int = -FOREVER
    start_ns: int = -FOREVER
    end_ns: int = FOREVER
    last_ns: int = FOREVER


@dataclass(frozen=True)
class Load:
    """How the records are spread over time."""

    instants: np.ndarray
    records: float  # from each to the next

    def records_before(self, time_ns: int) -> float:
        return int(np.searchsorted(self.instants, time_ns)) * self.records

    def records_between(self, start_ns: int, end_ns: int) -> float:
        return self.records_before(end_ns) - self.records_before(start_ns)

    def time_after(self, records: float) -> int:
        at = round(records / self.records)
        return -FOREVER if at <= 0 else FOREVER if at >= len(self.instants) else int(self.instants[at])

    def span(self, start_ns: int, end_ns: int, margin: float) -> Span:
        """The margin is in records."""
        first, last = self.records_before(start_ns) - margin, self.records_before(end_ns) + margin
        return Span(
            min(self.time_after(first), start_ns), start_ns, end_ns, max(self.time_after(last), end_ns)
        )


@dataclass(frozen=True, eq=False)
class Recording:
    """Its tables are those of scan.py for all ranks with files. An `owner` is a row of `ranks`."""

    facts: Trace  # with no ranks or lanes
    catalogue: Catalogue
    timebase: Timebase
    missing: pd.DataFrame  # the rows of Trace.ranks for ranks with no files
    ranks: Columns
    lanes: Columns
    streams: list[Stream]
    lane_sites: np.ndarray
    views: Columns
    peers: np.ndarray
    anchors: Rows
    blocks: Columns  # start_ns and anchor; and records_before and operations_before, with one more row
    block_links: Columns  # in both directions, in order of `one`
    timed: dict[str, TimedTable]
    # For each column of `timed` that is kept as codes: the columns that take its place, by code.
    meanings: dict[tuple[str, str], dict[str, np.ndarray | pd.Categorical]]
    lane_of_thread: dict[tuple[int, int], int]
    places: Rows | None = None  # of all operations, in the order of the blocks
    is_numbered_from_the_end: bool = False
    pending_blocks: np.ndarray | None = None  # with operations that never ended; the trace's end has them too

    @cached_property
    def _firsts(self) -> Columns:
        """Of each rank's or lane's rows in another table, and then their number."""
        of_ranks = {name: firsts_of(self.ranks[name]) for name in ("lanes", "anchors", "views")}
        return of_ranks | {name: firsts_of(self.lanes[name]) for name in ("blocks", "sites")}

    def of_ranks(self, before: str) -> np.ndarray:
        """The records_before or operations_before of each owner, and then of all."""
        return self.blocks[before][self._firsts["blocks"][self._firsts["lanes"]]]

    @cached_property
    def outline(self) -> Trace:
        """The trace with no events: its ranks, lanes, sites, communicators and links."""
        ranks = self.timebase.shifted(self.ranks) | self.timebase.rank_columns(self.ranks["rank"])
        # A call that never returned lasts to the end of the trace.
        ranks["end_ns"] = np.where(ranks["ends_open"], self.timebase.end_ns, ranks["end_ns"])
        rows = table("ranks", **{name: ranks[name] for name in SCHEMA["ranks"]})
        if len(self.missing):
            rows = pd.concat([rows, self.missing]).sort_values("rank", ignore_index=True)
        lanes = table("lanes", **{name: self.lanes[name] for name in ("rank", "name", "main")})
        return dataclasses.replace(self.facts, ranks=rows, lanes=lanes)

    @cached_property
    def _axis(self) -> Axis:
        return Axis(self.outline)

    def load(self, owners: range | None = None) -> Load:
        """Of these ranks, or of all with their GPUs' records."""
        lanes = self._firsts["lanes"][[owners.start, owners.stop] if owners else [0, -1]]
        first, end = self._firsts["blocks"][lanes].tolist()
        blocks = np.arange(first, end)
        if end - first > MOST_INSTANTS:
            blocks = np.random.default_rng(0).choice(blocks, MOST_INSTANTS, replace=False, shuffle=False)
        rank = self.lanes["rank"][np.searchsorted(self._firsts["blocks"], blocks, "right") - 1]
        times, before = (
            [self.timebase.on_trace(rank, self.blocks["start_ns"][blocks])],
            self.blocks["records_before"],
        )
        weights = [(before[blocks + 1] - before[blocks]) * ((end - first) / max(len(blocks), 1))]
        for zones in (rows.zones for name, rows in self.timed.items() if name[:3] == "gpu" and not owners):
            times.append(self.timebase.on_trace(zones["rank"], zones["start_ns"]))
            weights.append(zones["end"] - zones["first"])
        order = np.argsort(time := np.concatenate(times), kind="stable")
        reached = np.cumsum(np.concatenate(weights)[order])
        total = float(reached[-1]) if len(reached) else 0.0
        marks = np.arange(len(order)) * (total / max(len(order), 1))
        return Load(time[order][np.searchsorted(reached, marks, "right")], max(total / max(len(order), 1), 1))

    def _blocks_across(self, spans: Sequence[Span]) -> np.ndarray:
        """Those that post an operation before a span's margin, whose end lies in a block after that."""
        one, other = self.block_links["one"], self.block_links["other"]
        rank = self.lanes["rank"][np.searchsorted(self._firsts["blocks"], one, "right") - 1]
        firsts = np.array([span.first_ns for span in spans])
        before, after = (
            np.searchsorted(firsts, self.timebase.on_trace(rank, self.blocks["start_ns"][blocks]), "right")
            for blocks in (one, other)
        )
        return one[before < after]

    def _near_blocks(self, lanes: slice, spans: Sequence[Span], lasting: bool) -> np.ndarray:
        """A block stands for the time from its first call to the next block's."""
        first, end = self._firsts["blocks"][:-1][lanes], self._firsts["blocks"][1:][lanes]

        def begun_by(time_ns: int) -> np.ndarray:
            limit = self.timebase.on_host(self.lanes["rank"][lanes], time_ns)
            found = native.run(
                "search_ranges", values=self.blocks["start_ns"], first=first, end=end, limit=limit
            )
            return np.minimum(np.maximum(found["found"], first + 1), end)

        ranges = (
            (np.maximum(begun_by(span.first_ns - 2) - 1, first), begun_by(span.last_ns + 2)) for span in spans
        )
        near = [in_ranges(*edges) for edges in ranges]
        far = [self._blocks_across(spans)] if lasting else []
        if self.pending_blocks is not None and (lasting or spans[-1].end_ns == FOREVER):
            far.append(self.pending_blocks)
        return distinct(np.concatenate(near + [own[(own >= first[0]) & (own < end[-1])] for own in far]))

    def _runs(self, lanes: slice, spans: Sequence[Span], lasting: bool) -> Columns:
        """lane, first and end block, and `whole`: both ends of all its operations are among the runs."""
        near = self._near_blocks(lanes, spans, lasting)
        links, firsts = self.block_links, self._firsts["blocks"]
        lane = np.searchsorted(firsts, near, "right") - 1
        linked = links["other"][
            in_ranges(*(np.searchsorted(links["one"], near, side) for side in ("left", "right")))
        ]
        beside = np.maximum(near - 1, firsts[lane]), np.minimum(near + 1, firsts[lane + 1] - 1)
        blocks = distinct(np.concatenate([*beside, near, linked]))
        lane, whole = np.searchsorted(firsts, blocks, "right") - 1, np.isin(blocks, near, assume_unique=True)
        begins = starts_run(lane) | starts_run(whole) | starts_run(blocks - np.arange(len(blocks)))
        ends = np.roll(begins, -1)
        return {
            "lane": lane[begins],
            "first": blocks[begins],
            "end": blocks[ends] + 1,
            "whole": whole[begins],
        }

    def _times(self, lane: np.ndarray, first: np.ndarray, end: np.ndarray) -> Columns:
        """rank, start_ns and end_ns of these ranges of blocks."""
        rank, starts = self.lanes["rank"][lane].astype(np.int32), self.blocks["start_ns"]
        end_ns = self.timebase.on_trace(rank, starts.take(end, mode="clip"))
        return {
            "rank": rank,
            "start_ns": self.timebase.on_trace(rank, starts[first]),
            "end_ns": np.where(end == self._firsts["blocks"][lane + 1], self.timebase.end_ns, end_ns),
        }

    def _unread(self, runs: Columns) -> Columns:
        """The time in which a main thread made calls that are in no run, as rows of Trace.pauses."""
        runs, firsts = select(runs, self.lanes["main"][runs["lane"]]), self._firsts["blocks"]
        lane, is_first = runs["lane"], starts_run(runs["lane"])
        is_last = np.roll(is_first, -1)
        first = np.r_[np.where(is_first, firsts[lane], np.roll(runs["end"], 1)), runs["end"][is_last]]
        end, lane = np.r_[runs["first"], firsts[lane[is_last] + 1]], np.r_[lane, lane[is_last]]
        return self._times(*(values[first < end] for values in (lane, first, end)))

    def timed_rows(
        self,
        name: str,
        spans: Sequence[Span] = (Span(),),
        owners: range | None = None,
        also: Intervals = NOTHING,
    ) -> Columns:
        """The rows of one of `timed` that touch the spans, on the trace's clock.

        `also` has more times at which they are wanted, on the outline's axis.
        """
        lowest, highest = self.ranks["rank"][[owners[0], owners[-1]] if owners else [0, -1]]
        firsts, lasts = np.array([(span.first_ns, span.last_ns) for span in spans]).T

        def wanted(rank: np.ndarray, start_ns: np.ndarray, end_ns: np.ndarray) -> np.ndarray:
            start_ns, end_ns = (self.timebase.on_trace(rank, time) for time in (start_ns, end_ns))
            touches = np.searchsorted(lasts, start_ns) < np.searchsorted(firsts, end_ns, "right")
            if len(also.start):
                touches |= also.within(self._axis.at(rank, start_ns), self._axis.at(rank, end_ns)) > 0
            return touches & (rank >= lowest) & (rank <= highest)

        rows = self.timebase.shifted(self.timed[name].take(wanted))
        for column in self.timed[name].values:
            codes = rows.pop(column)
            rows |= {key: values[codes] for key, values in self.meanings[name, column].items()}
        return rows

    def with_marks(self, regions: bool) -> Trace:
        """The outline with its pauses, holds and rounds, and if asked its regions' ranks, names and times."""
        tables: dict[str, pd.DataFrame] = {
            name: table(name, **self.timed_rows(name))
            for name in ("pauses", "holds", "rounds")
            if name in self.timed
        }
        parts = [
            self.timed_rows(name) for name in ("regions", "gpu_ranges") if regions and name in self.timed
        ]
        if parts:
            names = ("rank", "name", "source", "start_ns", "end_ns")
            tables["regions"] = table(
                "regions", **concatenate([{name: rows[name] for name in names} for rows in parts])
            )
        return dataclasses.replace(self.outline, **tables)

    def device_zones(self) -> pd.DataFrame:
        """rank, device, start_ns and end_ns of some stretches that together span each GPU's work."""
        parts = [pd.DataFrame({name: np.zeros(0, int) for name in ("rank", "device", "start_ns", "end_ns")})]
        for rows in self.timed["gpu_work"].batches() if "gpu_work" in self.timed else ():
            work = pd.DataFrame(self.timebase.shifted({name: rows[name] for name in parts[0]}))
            parts.append(
                work.groupby(["rank", "device"], as_index=False).agg({"start_ns": "min", "end_ns": "max"})
            )
        return pd.concat(parts)

    def _anchors(self, owners: range, runs: Columns) -> tuple[Columns, np.ndarray]:
        """Those round each rank's runs, and how many each has."""
        firsts, owner = self._firsts["anchors"], self.lanes["owner"][runs["lane"]] - owners.start
        count = self.ranks["anchors"][owners.start : owners.stop]
        first, end = np.full(len(owners), 2**31), np.zeros(len(owners), np.int64)
        ends_lane = runs["end"] == self._firsts["blocks"][runs["lane"] + 1]
        np.minimum.at(first, owner, self.blocks["anchor"][runs["first"]] - 2)
        np.maximum.at(
            end,
            owner,
            np.where(ends_lane, count[owner], self.blocks["anchor"].take(runs["end"], mode="clip") + 2),
        )
        first = np.clip(first, 0, count - 2)
        end = np.clip(end, first + 2, count)
        rows = self.anchors.take(*(firsts[owners.start : owners.stop] + edge for edge in (first, end)))
        origin_ns = self.timebase.first_ns[self.timebase.host[self.ranks["rank"][owners.start : owners.stop]]]
        return {"tick": rows["tick"], "ns": rows["ns"] - origin_ns.repeat(end - first)}, end - first

    def _layout(self, owners: range, lanes: slice, runs: Columns) -> dict[str, Columns | np.ndarray | int]:
        own, firsts, before = slice(owners.start, owners.stop), self._firsts, self.blocks["records_before"]
        ranks, lane = select(self.ranks, own), runs["lane"]
        anchors, anchor_counts = self._anchors(owners, runs)
        host, first_site = self.timebase.host[ranks["rank"]], firsts["sites"][lanes.start]
        return {
            "runs": {
                "lane": lane - lanes.start,
                "row": self.lanes["first_row"][lane] + before[runs["first"]] - before[firsts["blocks"][lane]],
                "count": before[runs["end"]] - before[runs["first"]],
                "whole": runs["whole"],
            },
            "lanes": {name: self.lanes[name][lanes] for name in ("thread", "length", "dropped")}
            | {
                "owner": self.lanes["owner"][lanes] - owners.start,
                "first_site": firsts["sites"][lanes] - first_site,
            },
            "ranks": {name: ranks[name] for name in ("rank", "lanes", "views", "ns_per_tick")}
            | {
                "first_lane": firsts["lanes"][own] - lanes.start,
                "first_view": firsts["views"][own] - firsts["views"][own.start],
                "first_anchor": firsts_of(anchor_counts),
                "anchors": anchor_counts,
                "shift_ns": self.timebase.offset_ns[host],
                "drift": self.timebase.drift[host],
                "end_ns": self.timebase.on_trace(ranks["rank"], ranks["end_ns"]),
            },
            "anchors": anchors,
            "sites": select(
                self.catalogue.of_definitions, self.lane_sites[first_site : firsts["sites"][lanes.stop]]
            ),
            "views": select(self.views, slice(*firsts["views"][[own.start, own.stop]])),
            "peers": self.peers,
            "end_ns": self.timebase.end_ns,
        }

    def _stretches(self) -> Columns | None:
        if not self.facts.left_out:
            return None
        rank, names = self.ranks["rank"], ("gap_start_ns", "gap_end_ns", "own_start_ns", "own_end_ns")
        times = {name.removeprefix("gap_"): self.timebase.on_trace(rank, self.ranks[name]) for name in names}
        return {name: scattered(rank, values, len(self.facts.hosts)) for name, values in times.items()}

    def piece(
        self, spans: Sequence[Span] = (Span(),), owners: range | None = None, lasting: bool = False
    ) -> Piece:
        """The spans are in order. With `lasting`, it has the requests that are pending throughout one too."""
        outline, everyone = self.outline, range(len(self.ranks["rank"]))
        lanes = slice(*self._firsts["lanes"][[owners.start, owners.stop] if owners else [0, -1]].tolist())
        if owners:
            rows = np.searchsorted(outline.ranks["rank"], self.ranks["rank"][[owners[0], owners[-1]]])
            ranks = outline.ranks.iloc[rows[0] : rows[1] + 1].reset_index(drop=True)
            outline = dataclasses.replace(
                outline, ranks=ranks, lanes=outline.lanes[lanes].reset_index(drop=True)
            )
        runs = self._runs(lanes, spans, lasting)
        # Records also lie beyond the margins: of a long call, a loop of naps or a lasting request.
        rank, *edges = self._times(runs["lane"], runs["first"], runs["end"]).values()
        times, is_main = np.array(edges), self.lanes["main"][runs["lane"]]
        also = dict.fromkeys(_SPARSE, Intervals.union(*self._axis.at(rank, times)))
        # Another thread may have so few calls that one block spans the regions of the whole run.
        also["regions"] = Intervals.union(*self._axis.at(rank[is_main], times[:, is_main]))
        tables = {name: self.timed_rows(name, spans, owners, also.get(name, NOTHING)) for name in self.timed}
        tables["pauses"] = concatenate([self._unread(runs), *filter(None, [tables.get("pauses")])])
        first_lane = scattered(
            self.ranks["rank"], self._firsts["lanes"][:-1] - lanes.start, len(outline.hosts), NONE
        )
        if regions := tables.get("regions"):
            regions["lane"] = (regions["lane"] + first_lane[regions["rank"]]).astype(np.int32)
        operations = tuple(self.blocks["operations_before"][runs[edge]] for edge in ("first", "end"))
        return Piece(
            outline,
            self.catalogue.functions,
            self.streams[lanes],
            self._layout(owners or everyone, lanes, runs),
            tables,
            {key: lane + int(first_lane[key[0]]) for key, lane in self.lane_of_thread.items()},
            Intervals.union(*np.c_[times, (spans[0].first_ns, spans[-1].last_ns)]),
            spans[0].start_ns,
            spans[-1].end_ns,
            spans[-1].last_ns,
            operations,
            self._stretches(),
            self.places.take(*operations) if self.places else None,
            self.is_numbered_from_the_end and not outline.complete,
        )
