"""OTF2 archives, from Score-P, EZTrace or overlaptrace's own export. One archive holds a whole run."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from overlaptrace.arrays.columns import Columns
from overlaptrace.arrays.intervals import Intervals
from overlaptrace.errors import TraceError
from overlaptrace.read.importers.otf2 import conventions, eztrace, gpu, library, mpi
from overlaptrace.read.importers.otf2.definitions import Definitions, Location, Process
from overlaptrace.read.importers.otf2.nesting import Nesting, Track
from overlaptrace.read.importers.otf2.regions import Regions
from overlaptrace.read.importers.profile import Profile, Profiles, Reading, mpi_events

PROFILER = "OTF2"
_MAGIC, _MAGIC_AT = b"OTF2\0", 2
_SUFFIX = ".otf2"
# For the bar of progress alone.
_USUAL_EVENT_BYTES = 12
_MOST_NAMED_FILES = 3


def recognises(path: Path, head: bytes) -> bool:
    return head.startswith(_MAGIC, _MAGIC_AT) or path.suffix == _SUFFIX


def anchor_of(path: Path) -> Path:
    """For an archive's folder or any of its other files, its anchor file. Any other path stays as it is."""
    if path.is_dir():
        # EZTrace and Score-P each make a folder inside the one that the user named.
        here, below = ([o for o in path.glob(f"{level}*{_SUFFIX}") if o.is_file()] for level in ("", "*/"))
        anchors = sorted(here or below)
        if len(anchors) > 1:
            raise TraceError(f"{path} holds {len(anchors)} OTF2 archives; name one, such as {anchors[0]}")
        if anchors:
            return anchors[0]
        folders = [path, *{own.parent for own in path.glob("*/*.evt")}]
    elif path.suffix in (".def", ".evt") and path.exists():
        folders = [path.with_suffix(""), path.parent]
    else:
        return path
    folders = [own if own.name not in ("", "..") else own.resolve() for own in folders]
    for folder in folders:
        if (anchor := folder.parent / f"{folder.name}{_SUFFIX}").is_file():
            return anchor
    if orphan := next((own for own in folders if any(own.glob("*.evt"))), None):
        raise TraceError(
            f"{orphan} holds OTF2 events, but {orphan}{_SUFFIX} is missing. It is written when the job ends, "
            "with the definitions that the events need; record a run that ends by itself"
        )
    return path


def _unreadable(anchor: Path, definitions: Definitions) -> Iterator[tuple[int, str]]:
    """Locations, each with a sentence, or with "" if it is rightly empty."""
    locations = [own for process in definitions.processes for own in process.locations]
    # Where locations have definitions of their own, the events of one without would get the wrong names.
    are_needed = definitions.is_score_p or any(library.has_definitions(anchor, o.number) for o in locations)
    for own in locations:
        events, local = (library.part(anchor, own.number, suffix) for suffix in (".evt", ".def"))
        if not events.is_file():
            yield own.number, f"{events.relative_to(anchor.parent)} is missing" * bool(own.events)
        elif are_needed and not library.is_whole(local):
            what = "is cut short" if local.exists() else "is missing"
            yield own.number, f"{local.relative_to(anchor.parent)} {what}, so its events were left out"


def _tracks(
    anchor: Path, definitions: Definitions, nesting: Nesting, reading: Reading
) -> tuple[dict[int, Track], list[str]]:
    """By location, and what is wrong with the files."""
    unreadable = dict(_unreadable(anchor, definitions))
    problems, tracks = list(filter(None, unreadable.values())), {}
    locations = [
        o for process in definitions.processes for o in process.locations if o.number not in unreadable
    ]
    sizes = {own.number: library.part(anchor, own.number, ".evt").stat().st_size for own in locations}
    done, total = 0, sum(sizes.values()) or 1

    def batches(events: library.Events, location: Location) -> Generator[np.ndarray, None, None]:
        size, count = sizes[location.number], 0
        expected = size / _USUAL_EVENT_BYTES if definitions.is_eztrace else location.events
        for batch in events.of(location.number):
            count += len(batch)
            reading.advance(anchor, (done + size * min(count / max(expected, 1), 1)) / total)
            yield batch

    with contextlib.closing(library.Events(anchor, list(sizes))) as events:
        for own in locations:
            with contextlib.closing(batches(events, own)) as source:
                track = tracks[own.number] = nesting.track(own, source)
            done += sizes[own.number]
            if track.problem:
                problems.append(f"{anchor.stem}/{own.number}.evt {track.problem}")
    return tracks, problems


def _thread(definitions: Definitions, location: Location, position: int) -> int:
    """overlaptrace's own names have the number."""
    named = definitions.is_own and re.search(r"Master thread$|thread (\d{1,9})$", location.name)
    return int(named[1] or 0) if named else position


def _mpi_calls(definitions: Definitions, tracks: dict[int, Track]) -> dict[int, list[Columns]]:
    """As mpi.events takes them."""
    calls = defaultdict(list)
    for number, process in enumerate(definitions.processes):
        for position, location in enumerate(process.locations):
            if not (track := tracks.get(location.number)) or "calls" not in track.parts:
                continue
            thread = _thread(definitions, location, position)
            for own in track.parts.pop("calls"):
                calls[number].append(own | {"thread": np.broadcast_to(thread, len(own["event"]))})
            # Its time outside MPI is in the account already.
            track.parts.pop("outermost", None)
    return calls


def _profile(
    anchor: Path,
    definitions: Definitions,
    process: Process,
    tracks: list[Track],
    regions: Regions,
    events: pd.DataFrame,
) -> Profile:
    positions = {own.number: at for at, own in enumerate(process.locations)}
    streams = {o.number: gpu.stream_columns(o, positions[o.number]) for o in process.locations if o.is_stream}
    parts: dict[str, list[pd.DataFrame]] = {name: [] for name in ("work", "calls", "ranges")}
    copies, pauses, others = [], list[tuple[int, int]](), list[np.ndarray]()
    for track in tracks:
        number, name, is_stream, _ = track.location
        thread = _thread(definitions, track.location, positions[number])
        on_gpu, loose = track.table("gpu"), track.table("loose")
        if is_stream:
            parts["work"] += [gpu.work(on_gpu, definitions.subjects, streams[number])] if len(on_gpu) else []
            copies += [gpu.copies(loose, streams[number])] if len(loose) else []
            continue
        is_sampled = definitions.is_own and name.startswith(conventions.SAMPLED)
        if len(on_gpu):
            parts["calls"].append(gpu.calls(on_gpu, definitions.subjects, thread, streams))
        if len(outermost := track.table("outermost")):
            others.append(outermost[["start_ns", "end_ns"]].to_numpy())
        parts["ranges"].append(regions.ranges(number, thread, "sampled" if is_sampled else "marked"))
        pauses += track.pauses(loose) if thread == 0 else []
    # Score-P records kernels and copies by separate settings. Copies alone would pass for an idle GPU.
    parts["work"] += copies if parts["work"] else []
    tables = {name: pd.concat(own, ignore_index=True) for name, own in parts.items() if own}
    busy = Intervals.union(*np.vstack([np.empty((0, 2), np.int64), *others]).T)
    return Profile(
        path=anchor,
        epoch_ns=0,
        **tables,
        mpi=events,
        rank=process.rank,
        world_size=definitions.world_size,
        host=process.host,
        # EZTrace counts each process's time from when it left a barrier. Score-P's hosts are in the archive.
        clock=process.host or (None if definitions.is_own else process.locations[0].number),
        uses_gpu=bool(streams) or any(track.uses_gpu for track in tracks),
        pauses=pauses,
        other_threads=list(zip(busy.start.tolist(), busy.end.tolist(), strict=True)),
    )


def read(paths: Sequence[Path], reading: Reading) -> Profiles:
    anchor, *others = paths
    if others:
        raise TraceError(f"{anchor} and {others[0]} are two OTF2 archives, and each holds a run; import one")
    if anchor.suffix != _SUFFIX:
        raise TraceError(f"{anchor} is an OTF2 anchor file; give it back its name, which ends in {_SUFFIX}")
    definitions = Definitions(anchor)
    run = Profiles(definitions.profiler, communicators=definitions.communicators, sets_clocks=True)
    run.lacks_failed_polls = bool(definitions.facts[conventions.LACKS_FAILED_POLLS])
    nesting = Nesting(anchor, definitions, run, reading)
    tracks, problems = _tracks(anchor, definitions, nesting, reading)
    if not definitions.are_whole:
        problems.insert(0, f"{anchor.stem}.def is cut short or damaged; what it still defines was read")
    if len(problems) > _MOST_NAMED_FILES + 1:
        problems[_MOST_NAMED_FILES:] = [f"{len(problems) - _MOST_NAMED_FILES:,} more files are incomplete"]

    events = dict(mpi.events(_mpi_calls(definitions, tracks), definitions))
    for number, process in enumerate(definitions.processes):
        own = [tracks.pop(location.number) for location in process.locations if location.number in tracks]
        rows = events.pop(number) if number in events else mpi_events()
        if not (profile := _profile(anchor, definitions, process, own, nesting.regions, rows)).is_empty:
            run.processes.append(profile)
    if not run.processes:
        remedy = "record with `scorep --mpp=mpi`, or with `eztrace -t openmpi` or `-t mpich`"
        raise TraceError(f"{anchor} has no MPI calls or GPU work; {problems[0] if problems else remedy}")
    run.gaps += [*definitions.facts[conventions.GAPS].splitlines(), *(f"{own}." for own in problems)]
    run.notes += [*nesting.regions.notes(), *(eztrace.notes(run.processes) if definitions.is_eztrace else ())]
    return run
