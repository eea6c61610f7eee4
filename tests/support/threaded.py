"""Adds a threads file to a built job. Times are microseconds.

job = ThreadedJob(2)
job.main(0).sleeps(100, 400)
job.worker(0).works(100, 900)
job.main(0).joins(1000, 2000)

A thread runs wherever nothing else is said of it, unless it is a worker.
"""

import numpy as np

from overlaptrace.read.threads import JOINING
from overlaptrace.read.threads_file import RECORD, VERSION, Kind
from overlaptrace.record.folder import threads_name
from support.built import Job

SAMPLE_EVERY = 10
RUNNING, ASLEEP, QUEUED = range(3)
# The modules that samples fall in. The second is a runtime, in which threads only spin.
MODULES = ("/opt/app/bin/app", "/usr/lib/libgomp.so.1")
OWN_CODE, RUNTIME = 1, 2


class Recorded:
    """What the kernel says of one thread. Stretches must not overlap."""

    def __init__(self, rank, slot):
        self.rank, self.slot, self.tid = rank, slot, 1000 + slot
        self.stretches, self.looks = [], []

    def works(self, start, end, sample_every=SAMPLE_EVERY):
        self.stretches.append((start, end, RUNNING, OWN_CODE, sample_every))

    def spins(self, start, end):
        self.stretches.append((start, end, RUNNING, RUNTIME, SAMPLE_EVERY))

    def sleeps(self, start, end):
        self.stretches.append((start, end, ASLEEP, None, 0))

    def lacks_core(self, start, end):
        self.stretches.append((start, end, QUEUED, None, 0))

    def joins(self, start, end):
        """Asleep on a futex, as another thread sees just before the end."""
        self.sleeps(start, end)
        self.looks.append(end - 0.5)

    def fill(self, end):
        edges = [0, *(edge for stretch in sorted(self.stretches) for edge in stretch[:2]), end]
        for start, stop in zip(edges[::2], edges[1::2], strict=True):
            if stop > start:
                self.works(start, stop)

    def records(self):
        tick, who = self.rank.tick, (self.slot, self.tid)
        for start, end, state, module, every in sorted(self.stretches):
            lengths = [(tick(end) - tick(start)) * (state == each) for each in range(3)]
            yield Kind.SPAN, 0, *who, tick(start), lengths
            for at in np.arange(start + every / 2, end, every) if module else ():
                yield Kind.SAMPLE, 0, *who, tick(at), (module, 4096, SAMPLE_EVERY * 1000)
        for at in self.looks:
            yield Kind.LOOK, JOINING, *who, tick(at), (tick(0), RUNNING, 0)


def _packed(*records):
    return np.array([(int(kind), *rest) for kind, *rest in records], RECORD).tobytes()


def _module(number, path):
    text = f"{path}\0".encode()
    head = _packed((Kind.MODULE, 0, 0, 0, 0, (number, len(text), 0)))
    return head + bytes([Kind.TEXT]) + text.ljust(RECORD.itemsize - 1, b"\0")


class ThreadedJob(Job):
    def __init__(self, size, *arguments, **more):
        super().__init__(size, *arguments, **more)
        self._recorded = [{} for _ in range(size)]

    def of(self, thread):
        """The record of a thread that calls MPI."""
        own = self._recorded[thread.rank.index]
        return own.setdefault(thread, Recorded(thread.rank, len(own)))

    def main(self, rank):
        return self.of(self[rank])

    def worker(self, rank):
        """A new thread that never calls MPI."""
        own = self._recorded[rank]
        return own.setdefault(object(), Recorded(self[rank], len(own)))

    def write(self, folder, end):
        folder.mkdir(parents=True, exist_ok=True)
        for rank in self.ranks:
            rank.fact("threads_file", 1)
            for thread in rank.threads:
                thread.fact("tid", self.of(thread).tid)
            self.main(rank.index).fill(end)
            records = [record for each in self._recorded[rank.index].values() for record in each.records()]
            (folder / threads_name(1, rank.index + 1)).write_bytes(
                _packed((Kind.HEADER, 1, VERSION, 0, 0, (0, 0, 0)))
                + b"".join(_module(number, path) for number, path in enumerate(MODULES, start=1))
                + _packed(*records, (Kind.END, 0, 0, 0, 0, (0, 0, 0)))
            )
        return super().write(folder, end)
