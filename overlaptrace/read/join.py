"""Lays the scans of all ranks end to end, with one numbering for all."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from overlaptrace.arrays import firsts_of
from overlaptrace.arrays.columns import Columns, concatenate, select
from overlaptrace.read import format as fmt
from overlaptrace.read.binutils import demangled
from overlaptrace.read.catalogue import Catalogue, catalogue, communicators_table
from overlaptrace.read.communicators import Directory
from overlaptrace.read.files import Launch
from overlaptrace.read.left_out import add_up
from overlaptrace.read.recording import Recording
from overlaptrace.read.samples import name_addresses
from overlaptrace.read.scan import Scan
from overlaptrace.read.store import Rows, TimedTable
from overlaptrace.read.timebase import Timebase
from overlaptrace.read.wire import MOST_OF_A_JOB, thinned
from overlaptrace.trace import NONE, SCOPES, Trace, table
from overlaptrace.units import format_ranks

_TIMED = (
    "regions",
    "pauses",
    "wire",
    "holds",
    "rounds",
    "thread_states",
    "samples",
    "unsampled",
    "gpu_work",
    "gpu_calls",
    "gpu_ranges",
)


class _Joined:
    def __init__(self, launch: Launch) -> None:
        self.scan = Scan(Directory(launch.world_sizes))
        self.parts: dict[str, list[Columns]] = defaultdict(list)
        self.timed: dict[str, TimedTable] = {}
        self.anchors = Rows([("tick", np.int64), ("ns", np.int64)])

    def add(self, scan: Scan) -> None:
        whole, tables = self.scan, scan.tables
        whole.streams += scan.streams
        whole.facts = whole.facts or scan.facts
        whole.gaps += scan.gaps
        whole.left_out += scan.left_out
        whole.lane_of_thread |= scan.lane_of_thread
        for fate, ranks in scan.fates.items():
            whole.fates[fate] += ranks
        sites = np.array([whole.sites.setdefault(site, len(whole.sites)) for site in scan.sites], np.int32)
        tables["lane_sites"]["site"] = sites[tables["lane_sites"]["site"]]
        numbers, groups = whole.directory.absorb(scan.directory)
        tables["views"] |= {
            "number": numbers[tables["views"]["number"]],
            "group": groups[tables["views"]["group"]],
        }
        if skipped := tables.get("skipped"):
            skipped["comm"] = np.hstack((numbers, NONE))[skipped["comm"]].astype(np.int32)
        self.anchors.append(np.rec.fromarrays(list(tables.pop("anchors").values()), self.anchors.dtype))
        for name, rows in tables.items():
            if name not in _TIMED:
                self.parts[name].append(rows)
            elif len(rows["rank"]):
                self.timed.setdefault(name, TimedTable(rows)).append(rows)


def _links(rows: Columns | None) -> pd.DataFrame:
    if not rows:
        return table("links")
    means = pd.DataFrame(rows).groupby(["scope", "bytes"], as_index=False)["exchange_ns"].mean().round()
    return table("links", **means.assign(scope=np.array(SCOPES, object)[means["scope"]]))


def _facts(scan: Scan, tables: dict[str, Columns], launch: Launch, absent: list[int]) -> Trace:
    fates = ({"The trace lacks {}: lost, or not traced.": absent} if absent else {}) | scan.fates
    start_ns, end_ns = launch.dropped_ns or (0, 0)
    left_out = dataclasses.replace(add_up(scan.left_out), start_ns=start_ns, end_ns=end_ns)
    return Trace(
        ranks=table("ranks"),
        lanes=table("lanes"),
        communicators=communicators_table(scan.directory, launch.hosts),
        links=_links(tables.get("links")),
        arrivals=table(
            "arrivals", **(thinned(rows, MOST_OF_A_JOB) if (rows := tables.get("arrivals")) else {})
        ),
        hosts=launch.hosts,
        gaps=(*launch.gaps, *scan.gaps, *(fate.format(format_ranks(ranks)) for fate, ranks in fates.items())),
        settings={name[4:]: value for name, value in scan.facts.items() if name.startswith("env.")},
        watch=scan.facts.get("watch", "off"),
        watch_thinned=bool(tables["ranks"]["watch_thinned"].any()),
        has_experiment="experiment" in scan.facts,
        experiment_limit=str(max(tables["ranks"]["experiment_limit"])),
        transport=scan.facts.get("transport", "").strip(),
        command=scan.facts.get("program", ""),
        left_out=left_out if scan.left_out else None,
        jobs=launch.jobs,
        job=launch.job,
    )


def _lanes(lanes: Columns, ranks: Columns) -> Columns:
    names = {fmt.ThreadRole.MAIN.value: "main thread", fmt.ThreadRole.RECORDER.value: "recorder"}
    threads = zip(lanes["thread_role"].tolist(), lanes["thread"].tolist(), strict=True)
    return lanes | {
        "owner": np.arange(len(ranks["rank"])).repeat(ranks["lanes"]),
        "name": np.array([names.get(role, f"thread {thread}") for role, thread in threads], object),
        "main": lanes["thread_role"] == fmt.ThreadRole.MAIN,
    }


def _block_links(links: Columns, ranks: Columns, lanes: Columns) -> Columns:
    first_block = firsts_of(lanes["blocks"])[firsts_of(ranks["lanes"])]
    one, other = (
        links[end] + first_block[np.searchsorted(ranks["rank"], links["rank"])] for end in ("one", "other")
    )
    return select({"one": np.r_[one, other], "other": np.r_[other, one]}, np.argsort(np.r_[one, other]))


def _meanings(
    timed: dict[str, TimedTable], names: Catalogue, folder: Path
) -> dict[tuple[str, str], dict[str, np.ndarray | pd.Categorical]]:
    meanings = {}
    for name, rows in timed.items():
        for column, values in rows.values.items():
            meaning: dict[str, np.ndarray | pd.Categorical]
            if column == "address":
                meaning = dict(
                    zip(("function", "spinning"), name_addresses(list(values), folder), strict=True)
                )
            elif (name, column) == ("gpu_calls", "site"):
                meaning = {column: names.of_syncs}
            else:
                plain = demangled(values).values() if (name, column) == ("gpu_work", "name") else values
                meaning = {column: np.array(list(plain), object)}
            meanings[name, column] = meaning
    return meanings


def join(
    scans: Iterable[Scan], launch: Launch, absent: list[int], folder: Path
) -> tuple[Recording, dict[str, Columns]]:
    """Its clocks are not fitted yet, nor its operations numbered. Those take the skipped and pings tables."""
    joined = _Joined(launch)
    for scan in scans:
        joined.add(scan)
    scan, timed = joined.scan, joined.timed
    tables = {name: concatenate(joined.parts.pop(name)) for name in list(joined.parts)}
    ranks, lanes, views, blocks = (tables[name] for name in ("ranks", "lanes", "views", "blocks"))
    syncs = list(timed["gpu_calls"].values["site"]) if "gpu_calls" in timed else []
    names, groups = catalogue(list(scan.sites), syncs, folder), scan.directory.groups
    sizes, group = np.array([len(group) for group in groups], np.int64), views.pop("group")
    recording = Recording(
        facts=dataclasses.replace(_facts(scan, tables, launch, absent), sites=names.sites),
        catalogue=names,
        timebase=Timebase.of(ranks, len(launch.worlds)),
        missing=table("ranks", rank=absent, world=[launch.worlds[rank] for rank in absent], ended="missing"),
        ranks=ranks,
        lanes=_lanes(lanes, ranks),
        streams=scan.streams,
        lane_sites=tables["lane_sites"]["site"],
        views=views | {"first_peer": firsts_of(sizes)[group], "peers": sizes[group]},
        peers=np.concatenate([np.zeros(0, np.int32), *groups]),
        anchors=joined.anchors,
        blocks={f"{name}_before": firsts_of(blocks.pop(name)) for name in ("records", "operations")} | blocks,
        block_links=_block_links(tables["block_links"], ranks, lanes),
        timed=timed,
        meanings=_meanings(timed, names, folder),
        lane_of_thread=scan.lane_of_thread,
    )
    return recording, {
        name: recording.timebase.shifted(tables[name]) for name in {"skipped", "pings"} & tables.keys()
    }
