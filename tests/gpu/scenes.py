"""Built traces with work on a GPU. Times are microseconds."""

import dataclasses

import pandas as pd
from support.built import MIB, Job

from overlaptrace.analysis import analyse
from overlaptrace.read.device_tables import raw, with_devices

STEPS, PERIOD = 4, 10_000
DEVICE, FAR = 1 << 40, 1 << 41


class Scene:
    """Rank 0 has a GPU, and rank 1 is its peer."""

    def __init__(self, job=Job):
        self.job = job(2, watch="off")
        self.rank, self.work, self.calls, self.addresses = self.job[0], [], [], []

    def call(self, function, at, took=2, **more):
        times = {"start_ns": at * 1000, "end_ns": (at + took) * 1000}
        self.calls.append({"function": function, "correlation": len(self.calls) + 1, **times, **more})

    def kernel(self, name, launch, start, end, stream=1, **more):
        self.call("cudaMemcpyAsync" if "kind" in more else "cudaLaunchKernel", launch)
        times = {"start_ns": start * 1000, "end_ns": end * 1000}
        self.work.append({"name": name, "stream": stream, "correlation": len(self.calls), **times, **more})

    def copy(self, direction, launch, start, end, source=0, target=0, size=MIB, stream=3):
        addresses = {"source_address": source, "target_address": target}
        self.kernel(
            "copy", launch, start, end, stream, kind="copy", direction=direction, bytes=size, **addresses
        )

    def send(self, at, wait_at, took):
        self.rank.wait(wait_at, took, [self.rank.isend(at, 1, MIB, line=5)], line=6)
        self.job[1].recv(at, wait_at + took - at, 0, MIB)

    def receive(self, at, test_at, took, cpu=None):
        self.rank.test(test_at, took, [self.rank.irecv(at, 1, MIB, line=5, memory="device")], line=7, cpu=cpu)
        self.job[1].send(at, test_at + took - at, 0, MIB, memory="device")

    def analyse(self, folder):
        """Every buffer is at DEVICE."""
        trace = self.job.load(folder, STEPS * PERIOD)
        trace = dataclasses.replace(trace, operations=trace.operations.assign(address=DEVICE))
        origin = int(trace.ranks["start_ns"][0])

        def table(name, rows):
            rows = pd.concat([raw(name, rank=[0], **row) for row in rows]) if rows else raw(name)
            return rows.assign(start_ns=rows["start_ns"] + origin, end_ns=rows["end_ns"] + origin)

        tables = table("work", self.work), table("calls", self.calls), raw("ranges")
        return analyse(with_devices(trace, *tables, {(0, 0): 0}))


def repeated(folder, step, job=Job):
    scene = Scene(job)
    for at in range(0, STEPS * PERIOD, PERIOD):
        step(scene, at)
    return scene.analyse(folder)
