"""Small traces with exact times, written in the real file format. Times are microseconds.

job = Job(2)
request = job[0].isend(at=10, to=1, size=MIB, line=5)
job[0].wait(at=100, took=40, requests=[request], line=7)
job[1].recv(at=10, took=130, source=0, size=MIB)
trace = job.load(tmp_path, end=200)

Any `line` may be a stack instead: a list of frames from the MPI call outwards. Each is a line of the job's
file, a (file, line, function), or a (library, offset) with no symbols. Code under /usr is not the user's.

job[0].send(at=5, took=1, to=1, size=8, line=[("/usr/lib/libsolver.so", 0x1A2B), ("step.c", 7, "step"), 40])
"""

import struct
import zlib

import overlaptrace
from overlaptrace.analysis import analyse
from overlaptrace.read import format as fmt
from overlaptrace.read.format import Definition, Kind, Op, Origin
from overlaptrace.trace import DATATYPES, MEMORY_KINDS, ROLES

KIB, MIB = 1 << 10, 1 << 20
WORLD = 1
# The tick of time 0. One tick is a nanosecond.
EPOCH = 10**12
ALL_WORDS = range(16)
COMPLETION_IN_HOLD = 0x40


def _envelope(peer, tag, size, comm):
    return struct.pack("<iiII", peer, tag, min(size, fmt.SATURATED), comm)


class Thread:
    """Calls must be added in order of time."""

    def __init__(self, rank, number):
        self.rank, self.number, self.records, self._sites, self._sources = rank, number, [], {}, {}
        self.anchor(-1000)

    def tick(self, at):
        return EPOCH + self.rank.clock_offset_ns + round(at * 1000 * (1 + self.rank.clock_drift))

    def put(self, kind, flags=0, small=0, medium=0, large=0, payload=b""):
        self.records.append(struct.pack("<BBHIq16s", kind, flags, small, medium, large, payload))
        return fmt.HEADER_SLOTS + len(self.records) - 1

    def anchor(self, at):
        self.put(Kind.ANCHOR, large=self.tick(at), payload=struct.pack("<q", self.tick(at)))

    def define(self, kind, number, body):
        self.put(Kind.DEFINITION, kind, medium=len(body), large=number)
        for start in range(0, len(body), 31):
            self.records.append(struct.pack("<B31s", Kind.TEXT, body[start : start + 31]))

    def fact(self, name, value):
        self.define(Definition.FACT, 0, f"{name}={value}".encode())

    def _frame(self, frame):
        if isinstance(frame, int):
            frame = (self.rank.job.file, frame, "main")
        language, path, position, more = ("python", *frame) if len(frame) == 3 else ("native", *frame, "")
        if (source := (language, path, more)) not in self._sources:
            self._sources[source] = len(self._sources) + 1
            self.define(Definition.SOURCE, len(self._sources), "\0".join(source).encode())
        return struct.pack("<Q", self._sources[source] << fmt.FRAME_SOURCE_SHIFT | position)

    def _site(self, function, role, line):
        stack = tuple(line) if isinstance(line, list | tuple) else (int(line),)
        if (function, stack) not in self._sites:
            self._sites[function, stack] = number = len(self._sites) + 1
            head = f"{ROLES.index(role)}\0{'MPI_' * ('.' not in function)}{function}\0".encode()
            self.define(Definition.SITE, number, head + b"".join(map(self._frame, stack)))
        return self._sites[function, stack]

    def call(self, function, role, at, took, line=1, cpu=None, kind=Kind.CALL):
        """`took=None` leaves it open."""
        ticks = 0 if took is None else max(self.tick(at + took) - self.tick(at), 1)
        self.put(kind, 0, self._site(function, role, line), min(ticks, fmt.SATURATED), self.tick(at))
        if took is not None and took > 50:
            used = round((took if cpu is None else cpu) * 1000)
            self.put(Kind.SLOW, large=self.tick(at + took), payload=struct.pack("<q", used))

    def operation(self, op, peer, tag, size, lasting, comm=WORLD, received=0, memory="host", vector=None):
        """`vector` is the length of a derived type's blocks, and their stride."""
        flags = op | MEMORY_KINDS.index(memory) << fmt.MEMORY_SHIFT | fmt.OUTLIVES_CALL * lasting
        slot = self.put(Kind.OPERATION, flags, payload=_envelope(peer, tag, size, comm))
        self.put(Kind.DETAIL, large=4096 * slot, payload=struct.pack("<qq", size, received))
        if vector:
            self.put(Kind.GRAIN, DATATYPES.index("vector"), payload=struct.pack("<qq", *vector))
        return self.number, slot, op

    def pready(self, at, request, line=1):
        self.call("Pready", "post", at, 1, line)
        self.put(Kind.READY, medium=request[0], large=request[1])

    def isend(self, at, to, size, took=1, tag=0, line=1, **more):
        self.call("Isend", "post", at, took, line)
        return self.operation(Op.SEND, to, tag, size, True, **more)

    def irecv(self, at, source, size, took=1, tag=0, line=1, **more):
        self.call("Irecv", "post", at, took, line)
        return self.operation(Op.RECEIVE, source, tag, size, True, **more)

    def send(self, at, took, to, size, tag=0, line=1, **more):
        self.call("Send", "blocking", at, took, line)
        return self.operation(Op.SEND, to, tag, size, False, **more)

    def recv(self, at, took, source, size, tag=0, line=1, **more):
        self.call("Recv", "blocking", at, took, line)
        return self.operation(Op.RECEIVE, source, tag, size, False, **more)

    def collective(self, function, at, took, size=0, received=None, root=-1, line=1, **more):
        """Nonblocking if the function's name starts with I."""
        lasting = function.startswith("I")
        self.call(function, "post" if lasting else "blocking", at, took, line)
        received = size if received is None else received
        return self.operation(Op.COLLECTIVE, root, 0, size, lasting, received=received, **more)

    def _complete(self, requests):
        for thread, slot, op in requests:
            watched = 16 * (op == Op.RECEIVE and self.rank.job.watch != "off")
            self.put(Kind.COMPLETION, small=watched, medium=thread, large=slot)

    def wait(self, at, took, requests, line=1, cpu=None):
        self.call("Waitall", "wait", at, took, line, cpu)
        self._complete(requests)

    def test(self, at, took, completes=(), line=1, cpu=None):
        self.call("Testall", "test", at, took, line, cpu, Kind.CALL if completes else Kind.EMPTY_POLL)
        self._complete(completes)

    def polls(self, at, span, count, busy, spin=0, line=1, function="Test"):
        """Folded failed Tests, or Iprobes."""
        payload = struct.pack(
            "<4I", count, round(busy * 1000), round(busy * 1000 / count), round(spin * 1000)
        )
        site = self._site(function, "test" if function == "Test" else "probe", line)
        self.put(Kind.FOLD, 0, site, round(span * 1000), self.tick(at), payload)

    def landed(self, request, since, seen, words=ALL_WORDS):
        times = struct.pack("<qq", self.tick(since), self.tick(seen))
        self.put(Kind.LANDING, 0, sum(1 << word for word in words), request[0], request[1], times)

    def region(self, name, start, end, depth=0):
        number = zlib.crc32(name.encode())
        self.define(Definition.NAME, number, name.encode())
        self.put(Kind.REGION, 1, depth, number, self.tick(start))
        self.put(Kind.REGION, 0, depth, 0, self.tick(end))

    def pause(self, start, end):
        self.put(Kind.PAUSE, 1, large=self.tick(start))
        self.put(Kind.PAUSE, 0, large=self.tick(end))

    def write_file(self, at, took, size, line=1):
        self.call("File_write_at_all", "io", at, took, line)
        self.operation(Op.COLLECTIVE, -1, 0, 0, False)
        return self.operation(Op.IO, -1, 0, size, False)

    def wire(self, since, seen, received=0, sent=0, follows_pause=False):
        payload = struct.pack("<qq", self.tick(since), received)
        self.put(Kind.WIRE, follows_pause, medium=sent, large=self.tick(seen), payload=payload)

    def hold(self, start, end, block, completes=(), timed_out=False):
        """Within the call before it."""
        for thread, slot, _ in completes:
            self.put(Kind.COMPLETION, COMPLETION_IN_HOLD, medium=thread, large=slot)
        self.put(Kind.HOLD, timed_out, 0, block, self.tick(end), struct.pack("<q", self.tick(start)))

    def round(self, number, start, end):
        self.put(Kind.ROUND, 0, 0, number, self.tick(end), struct.pack("<q", self.tick(start)))

    def link(self, scope, size, took):
        self.put(Kind.LINK, scope == "inter-node", payload=struct.pack("<qq", size, round(took * 1000)))


class Rank(Thread):
    def __init__(self, job, rank, host, clock_offset_ns, clock_drift):
        self.job, self.index, self.host = job, rank, host
        self.clock_offset_ns, self.clock_drift = clock_offset_ns, clock_drift
        super().__init__(self, 0)
        self.threads = [self]
        for name, value in {"mpi": job.mpi, "watch": job.watch, "program": "app", **job.facts}.items():
            self.fact(name, value)
        self.call("Init", "lifecycle", -10, 10, line=9999)
        self.communicator(WORLD, range(job.size), Origin.WORLD)

    def communicator(self, number, members, origin=Origin.DERIVED):
        runs = b"".join(struct.pack("<3i", member, 0, 1) for member in members)
        parent = 0 if origin == Origin.WORLD else WORLD
        self.define(
            Definition.COMMUNICATOR,
            number,
            fmt.COMMUNICATOR.pack(origin, 0, parent, len(members), 0, 0) + runs,
        )

    def thread(self):
        self.threads.append(Thread(self, len(self.threads)))
        return self.threads[-1]

    def write(self, folder, end):
        if end is not None:
            self.call("Finalize", "lifecycle", end, 10, line=9999)
            self.anchor(end + 10)
            self.fact("finalized", 1)
        for thread in self.threads:
            identity = (
                1,
                1,
                self.index + 1,
                zlib.crc32(self.host.encode()),
                1.0,
                self.index,
                self.job.size,
                0,
            )
            state = (thread is self, 0, 0, len(self.threads), self.host.encode())
            header = fmt.HEADER.pack(fmt.MAGIC, fmt.VERSION, thread.number, *identity, *state, 0)
            header = header[:-4] + struct.pack("<I", fmt.header_checksum(header))
            name = f"rank{self.index}.{1:016x}.{self.index + 1:08x}.t{thread.number}.otr"
            (folder / name).write_bytes(header + b"".join(thread.records))


class Job:
    """MPI_Init ends at time 0. `clocks` gives a host's (offset in nanoseconds, drift)."""

    def __init__(
        self, size, hosts=None, clocks=None, mpi="MPICH Version: 5.0.2", watch="read", file="app.c", **facts
    ):
        self.size, self.mpi, self.watch, self.file, self.facts = size, mpi, watch, file, facts
        hosts = hosts or ["node0"] * size
        self.ranks = [
            Rank(self, rank, host, *(clocks or {}).get(host, (0, 0.0))) for rank, host in enumerate(hosts)
        ]

    def __getitem__(self, rank):
        return self.ranks[rank]

    def write(self, folder, end):
        """MPI_Finalize begins at `end`; with None the ranks never get there."""
        folder.mkdir(parents=True, exist_ok=True)
        for rank in self.ranks:
            rank.write(folder, end)
        return folder

    def load(self, folder, end):
        return overlaptrace.load(self.write(folder, end))

    def analyse(self, folder, end):
        return analyse(self.load(folder, end))
