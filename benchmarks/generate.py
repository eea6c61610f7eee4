"""Writes a large trace in the real file format, with no MPI job.

    python benchmarks/generate.py DIR [--ranks 64] [--calls 1000000] [--ranks-per-host 16] [--pending 4]
                                      [--variants 1]

The program is a solver in a ring. Each step posts a halo of large, watched messages, computes, polls for each
receive in turn, passes a token on, waits for its sends, joins an Allreduce and swaps small messages. Every
eighth rank has more work, every time has noise, and every host has a clock of its own.
A call is a row of Trace.calls, so a fold of failed polls counts once. The same arguments give the same files.
"""

import argparse
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from overlaptrace.read import format as fmt
from overlaptrace.read.format import LIST_ENTRIES, Definition, Kind, Op, Origin
from overlaptrace.trace import MEMORY_KINDS, ROLES, WATCHED_WORDS

WORLD = 1
NEIGHBOURS = np.array([-1, 1, -2, 2])
HALO_BYTES, SMALL_BYTES, SMALL_ROUNDS = 512 << 10, 64, 6
TOKEN_TAG, SMALL_TAG, FIRST_HALO_TAG = 1, 2, 10
ON_HOST = MEMORY_KINDS.index("host") << fmt.MEMORY_SHIFT

# The most that each part of a step takes, in nanoseconds.
POST, WORK, EXTRA_WORK, POLLS, COPY = 2_000, 1_000_000, 300_000, 6_000, 90_000
LATENCY, ALLREDUCE, SMALL_ROUND = 2_000, 60_000, 8_000
TICKS_PER_NS = 2.5
MOST_DRIFT = 2e-5
CALLS_PER_BATCH = 50_000

# name -> function, role, line
SITES = {
    "init": ("MPI_Init", "lifecycle", 12),
    "halo receive": ("MPI_Irecv", "post", 41),
    "halo send": ("MPI_Isend", "post", 43),
    "halo test": ("MPI_Test", "test", 50),
    "token send": ("MPI_Send", "blocking", 55),
    "token receive": ("MPI_Recv", "blocking", 56),
    "halo wait": ("MPI_Waitall", "wait", 58),
    "residual": ("MPI_Allreduce", "blocking", 63),
    "small receive": ("MPI_Irecv", "post", 70),
    "small send": ("MPI_Isend", "post", 71),
    "small wait": ("MPI_Waitall", "wait", 72),
    "finalize": ("MPI_Finalize", "lifecycle", 90),
}
LINES_OF_A_VARIANT = 100
# A record has 16 bits for its site.
MOST_VARIANTS = 0xFFFF // len(SITES)
Fields = dict[str, Any]


@dataclass(frozen=True)
class Job:
    ranks: int = 64
    calls: int = 1_000_000  # of all ranks; rounded to whole steps
    ranks_per_host: int = 16
    pending: int = 4  # halo receives that a rank has posted at once, and as many sends
    variants: int = 1  # copies of a step's code, each with sites of its own; the steps take them in turn
    seed: int = 0

    @property
    def calls_per_step(self) -> int:
        return 4 * self.pending + 4 + 3 * SMALL_ROUNDS

    @property
    def steps(self) -> int:
        return max(round(self.calls / self.ranks / self.calls_per_step), 1)

    @property
    def written_calls(self) -> int:
        return self.ranks * (self.steps * self.calls_per_step + 2)

    @property
    def reduced_ns(self) -> int:
        """When in a step the Allreduce ends: after the latest that any rank can arrive."""
        return self.pending * (2 * POST + POLLS + COPY) + WORK + EXTRA_WORK + 8 * LATENCY + ALLREDUCE

    @property
    def step_ns(self) -> int:
        return self.reduced_ns + (SMALL_ROUNDS + 2) * SMALL_ROUND

    def batches(self) -> Iterator[range]:
        size = max(CALLS_PER_BATCH // self.calls_per_step, 1)
        return (range(first, min(first + size, self.steps)) for first in range(0, self.steps, size))


class Halo(NamedTuple):
    """The times of a rank that depend on no other. Rows are steps, and columns are messages."""

    begin: np.ndarray
    test_start: np.ndarray
    test_end: np.ndarray

    @property
    def done(self) -> np.ndarray:
        return self.test_end[:, -1:]


def halo_times(job: Job, rank: int, steps: range) -> Halo:
    random = np.random.default_rng([job.seed, 0, rank % job.ranks, steps.start])
    begin = np.array(steps)[:, None] * job.step_ns + SMALL_ROUND
    work = WORK * random.uniform(0.9, 1, begin.shape) + EXTRA_WORK * (rank % job.ranks % 8 == 0)
    copy = COPY * random.uniform(0.7, 1, (len(steps), job.pending))
    end = begin + 2 * job.pending * POST + work + np.cumsum(copy + POLLS, axis=1)
    return Halo(begin, end - copy, end)


def definition(what: Definition, number: int, body: bytes) -> bytes:
    room = fmt.RECORD_BYTES - 1
    text = (struct.pack("<B31s", Kind.TEXT, body[at : at + room]) for at in range(0, len(body), room))
    return struct.pack("<BBHIq16x", Kind.DEFINITION, what, 0, len(body), number) + b"".join(text)


def fact(name: str, value: object) -> bytes:
    return definition(Definition.FACT, 0, f"{name}={value}".encode())


def site_definitions(variants: int) -> Iterator[bytes]:
    """In the format of the overlaptrace that is installed, which a benchmark's older release may be."""
    if fmt.VERSION > 1:
        yield definition(Definition.SOURCE, 1, b"python\0solver.py\0main")
    for number, (variant, (function, role, line)) in enumerate(product(range(variants), SITES.values()), 1):
        line += LINES_OF_A_VARIANT * variant
        if fmt.VERSION > 1:
            place = struct.pack("<Q", 1 << fmt.FRAME_SOURCE_SHIFT | line)
        else:
            place = f"python\0solver.py\0{line}\0main".encode()
        yield definition(Definition.SITE, number, f"{ROLES.index(role)}\0{function}\0".encode() + place)


class Steps:
    """The records of some steps. All steps have the same layout, so each field is filled for all at once."""

    def __init__(self, count: int) -> None:
        self._count, self._length = count, 0
        self._columns: list[tuple[slice, Fields]] = []

    def add(self, *records: Fields, times: int = 1) -> np.ndarray:
        """Appends a run of records, `times` over. Returns where in the step each run begins."""
        first, self._length = self._length, self._length + times * len(records)
        for place, fields in enumerate(records):
            self._columns.append((slice(first + place, self._length, len(records)), fields))
        return np.arange(first, self._length, len(records))

    def encode(self, first_slot: int, variant: Any = 0) -> bytes:
        raw = np.zeros((self._count, self._length * fmt.RECORD_BYTES), np.uint8)
        records = raw.view(fmt.RECORD)
        step_slot = first_slot + np.arange(self._count)[:, None] * self._length
        for columns, fields in self._columns:
            for name, values in fields.items():
                records[name][:, columns] = values
            if fields["kind"] in (Kind.CALL, Kind.FOLD):
                records["small"][:, columns] = fields["small"] + len(SITES) * variant
            if fields["kind"] in (Kind.COMPLETION, Kind.LANDING):
                records["large"][:, columns] += step_slot
        return raw.tobytes()


@dataclass(frozen=True)
class Rank:
    job: Job
    number: int

    @property
    def host(self) -> int:
        return self.number // self.job.ranks_per_host

    @cached_property
    def _clock(self) -> tuple[float, float]:
        random = np.random.default_rng([self.job.seed, 1, self.host])
        return random.uniform(1e12, 1e13), 1 + random.uniform(-MOST_DRIFT, MOST_DRIFT)

    def tick(self, time_ns: Any) -> np.ndarray:
        offset, rate = self._clock
        return np.asarray((offset + rate * time_ns) * TICKS_PER_NS).astype(np.int64)

    def anchor(self, time_ns: Any) -> Fields:
        tick = self.tick(time_ns)
        return {"kind": Kind.ANCHOR, "large": tick, "first": tick / TICKS_PER_NS}

    def call(self, site: str, start: Any, end: Any, **more: Any) -> Fields:
        entry = self.tick(start)
        ticks = np.minimum(self.tick(end) - entry, fmt.SATURATED)
        number = list(SITES).index(site) + 1
        return {"kind": Kind.CALL, "small": number, "medium": ticks, "large": entry, **more}

    def slow(self, start: np.ndarray, end: np.ndarray) -> Fields:
        return {"kind": Kind.SLOW, "large": self.tick(end), "first": 0.99 * (end - start)}

    def envelope(self, flags: int, offset: Any, tag: Any, size: int) -> Fields:
        peer = (self.number + offset) % self.job.ranks
        return {"flags": flags | ON_HOST, "peer": peer, "tag": tag, "bytes": size, "comm": WORLD}

    def _post_halo(self, steps: Steps, own: Halo, random: np.random.Generator) -> list[np.ndarray]:
        """Returns the places of the receives and of the sends."""
        message = np.arange(self.job.pending)
        offset, places = NEIGHBOURS[message % len(NEIGHBOURS)], []
        for turn, (site, op, side) in enumerate(
            (("halo receive", Op.RECEIVE, -1), ("halo send", Op.SEND, 1))
        ):
            buffer = turn * self.job.pending + message
            start = own.begin + POST * (buffer + random.uniform(0, 0.2, own.test_end.shape))
            end = start + POST * random.uniform(0.3, 0.7, start.shape)
            envelope = self.envelope(
                op | fmt.OUTLIVES_CALL, side * offset, FIRST_HALO_TAG + message, HALO_BYTES
            )
            detail = {"kind": Kind.DETAIL, "large": (1 << 40) + buffer * HALO_BYTES, "first": HALO_BYTES}
            places.append(steps.add(self.call(site, start, end, **envelope), detail, times=len(message)))
        return places

    def _poll_halo(self, steps: Steps, own: Halo, receives: np.ndarray, random: np.random.Generator) -> None:
        start, end = own.test_start, own.test_end
        count = random.integers(20, 40, start.shape)
        polls = {"kind": Kind.FOLD, "count": count, "busy": 250 * count, "longest": 600, "spin": 50 * count}
        looks = {"first": self.tick(start), "second": self.tick(end)}
        steps.add(
            self.call("halo test", start - POLLS + 200, start - 100, **polls),
            self.call("halo test", start, end),
            self.slow(start, end),
            {"kind": Kind.LANDING, "small": (1 << WATCHED_WORDS) - 1, "large": receives, **looks},
            {"kind": Kind.COMPLETION, "small": WATCHED_WORDS, "large": receives},
            times=len(receives),
        )

    def _finish_halo(self, steps: Steps, halos: dict[int, Halo], sends: np.ndarray) -> np.ndarray:
        """Passes the token on and waits for the sends. Returns when that ends."""
        done = halos[0].done
        token = self.envelope(Op.SEND, 1, TOKEN_TAG, 8)
        steps.add(self.call("token send", done + 300, done + 900, **token))
        received = np.maximum(done, halos[-1].done) + 2 * LATENCY
        token = self.envelope(Op.RECEIVE, -1, TOKEN_TAG, 8)
        steps.add(self.call("token receive", done + 1000, received, **token))

        taken = np.max([halos[offset].done for offset in NEIGHBOURS[: len(sends)]], axis=0)
        end = np.maximum(received, taken) + LATENCY
        wait = self.call(
            "halo wait", received + 200, end, flags=Op.AWAITS, awaits=np.zeros(LIST_ENTRIES, int)
        )
        distance = steps.add(wait) - sends
        listed = np.flatnonzero(distance < 1 << 16)[:LIST_ENTRIES]
        wait["awaits"][: len(listed)] = distance[listed]
        if len(others := np.delete(sends, listed)):
            steps.add({"kind": Kind.COMPLETION, "large": others}, times=len(others))
        return end

    def _swap_small(self, steps: Steps, reduced: np.ndarray, random: np.random.Generator) -> None:
        turn = np.arange(SMALL_ROUNDS)
        side = 1 - 2 * (turn % 2)
        # Each round keeps to its own slot of time, so no message can arrive before it is sent.
        slot = reduced + SMALL_ROUND * (turn + 1)
        edges = slot + np.cumsum(random.uniform(100, 400, (5, *slot.shape)), axis=0)
        end = slot + LATENCY * random.uniform(1.5, 2.5, slot.shape)
        receive = self.envelope(Op.RECEIVE | fmt.OUTLIVES_CALL, -side, SMALL_TAG, SMALL_BYTES)
        send = self.envelope(Op.SEND | fmt.OUTLIVES_CALL, side, SMALL_TAG, SMALL_BYTES)
        steps.add(
            self.call("small receive", edges[0], edges[1], **receive),
            self.call("small send", edges[2], edges[3], **send),
            self.call("small wait", edges[4], end, flags=Op.AWAITS, awaits=[2, 1] + [0] * (LIST_ENTRIES - 2)),
            times=SMALL_ROUNDS,
        )

    def _steps(self, numbers: range) -> Steps:
        random = np.random.default_rng([self.job.seed, 2, self.number, numbers.start])
        halos = {offset: halo_times(self.job, self.number + offset, numbers) for offset in (0, *NEIGHBOURS)}
        own, steps = halos[0], Steps(len(numbers))
        steps.add(self.anchor(own.begin))
        receives, sends = self._post_halo(steps, own, random)
        self._poll_halo(steps, own, receives, random)
        arrived = self._finish_halo(steps, halos, sends) + LATENCY
        reduced = own.begin + self.job.reduced_ns
        left = reduced + random.uniform(0, LATENCY, reduced.shape)
        collective = self.envelope(Op.COLLECTIVE, 0, 8, 8) | {"peer": -1}
        steps.add(self.call("residual", arrived, left, **collective), self.slow(arrived, left))
        self._swap_small(steps, reduced, random)
        return steps

    def _opening(self) -> bytes:
        identity = (1, 1, self.number + 1, self.host + 1, TICKS_PER_NS, self.number, self.job.ranks, 0)
        state = (fmt.ThreadRole.MAIN, 0, 0, 1, f"node{self.host}".encode())
        header = fmt.HEADER.pack(fmt.MAGIC, fmt.VERSION, 0, *identity, *state, 0)
        parts = [header[:-4], struct.pack("<I", fmt.header_checksum(header))]
        parts += [fact("mpi", "MPICH Version: 5.0.2"), fact("watch", "read"), fact("program", "solver")]
        parts += site_definitions(self.job.variants)
        world = fmt.COMMUNICATOR.pack(Origin.WORLD, 0, 0, 1, 0, 0) + struct.pack("<3i", 0, 1, self.job.ranks)
        return b"".join([*parts, definition(Definition.COMMUNICATOR, WORLD, world)])

    def _lifecycle(self, site: str, start: int, end: int) -> bytes:
        once = Steps(1)
        once.add(self.anchor(start), self.call(site, start, end), self.anchor(end))
        return once.encode(0)

    def write(self, folder: Path) -> None:
        end = self.job.steps * self.job.step_ns + SMALL_ROUND
        with (folder / f"rank{self.number}.{1:016x}.{self.number + 1:08x}.t0.otr").open("wb") as file:
            file.write(self._opening() + self._lifecycle("init", -40_000, 0))
            for numbers in self.job.batches():
                variant = np.array(numbers)[:, None] % self.job.variants
                file.write(self._steps(numbers).encode(file.tell() // fmt.RECORD_BYTES, variant))
            file.write(self._lifecycle("finalize", end, end + 40_000) + fact("finalized", 1))


def generate(folder: Path, job: Job) -> int:
    """Returns the number of calls written. The folder must be new or empty."""
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise FileExistsError(f"{folder} is not empty")
    for number in range(job.ranks):
        Rank(job, number).write(folder)
    return job.written_calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", metavar="DIR", type=Path)
    for name, default in vars(Job()).items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=int, default=default)
    options = vars(parser.parse_args())
    folder, job = options.pop("folder"), Job(**options)
    if min(job.ranks, job.calls, job.ranks_per_host, job.pending, job.variants) < 1 or job.seed < 0:
        parser.error("counts must be 1 or more, and the seed 0 or more")
    if job.variants > MOST_VARIANTS:
        parser.error(f"there can be at most {MOST_VARIANTS:,} variants")
    try:
        print(f"{generate(folder, job):,} calls of {job.ranks:,} ranks in {folder}")
    except OSError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
