"""Cuts a launch into blocks of consecutive ranks with about equal work, going by the sizes of their files."""

import contextlib
from pathlib import Path

import numpy as np

from overlaptrace.read.files import Launch
from overlaptrace.record import folder as trace_folder

# Opening and decoding any file takes about as long as this much of its records.
WORK_OF_A_FILE_BYTES = 16 << 10
# The files that go on in parts are at most this share of all that a rank has.
HEADS_IN_MAX_SIZE = 4


class Weights:
    def __init__(self, launch: Launch, folder: Path) -> None:
        gpu_files = {path.name for path in folder.glob("*.otg")}
        sizes, gpu_hosts = np.zeros(len(launch.worlds), np.int64), set()
        for rank, process in launch.processes.items():
            head = process.main
            sizes[rank] = sum(header.file_bytes + WORK_OF_A_FILE_BYTES for header in process.files)
            if head.dropped_ns or head.length:
                sizes[rank] *= HEADS_IN_MAX_SIZE
            if (name := trace_folder.gpu_name(head.run, head.clock_domain, head.pid)) in gpu_files:
                gpu_hosts.add(head.host)
                with contextlib.suppress(OSError):  # reading it will say what is wrong
                    sizes[rank] += (folder / name).stat().st_size
        self._bytes_before = np.r_[0, np.cumsum(sizes)]

        # A block begins at a rank that has files, so that none is without any.
        may_begin = np.zeros(len(sizes), bool)
        may_begin[sorted(launch.processes)[1:]] = True
        # One rank's GPU may copy into a buffer of another on its host, so such a host is never split.
        first_on_host: dict[str, int] = {}
        for rank, host in enumerate(launch.hosts):
            if host in gpu_hosts:
                may_begin[first_on_host.setdefault(host, rank) + 1 : rank + 1] = False
        self._edges = np.r_[0, np.flatnonzero(may_begin), len(sizes)]

    @property
    def total_bytes(self) -> int:
        return int(self._bytes_before[-1])

    @property
    def largest_uncut_bytes(self) -> int:
        return int(np.diff(self._bytes_before[self._edges]).max())

    def bytes_of(self, ranks: range) -> int:
        return int(self._bytes_before[ranks.stop] - self._bytes_before[ranks.start])

    def cut(self, count: int) -> list[range]:
        """At most this many blocks, which cover all ranks."""
        before = self._bytes_before[self._edges]
        midpoints = (before[:-1] + before[1:]) / 2
        nearest = np.searchsorted(midpoints, np.arange(1, count) * (self.total_bytes / count))
        edges = np.unique(self._edges[np.r_[0, nearest, -1]]).tolist()
        return list(map(range, edges[:-1], edges[1:]))
