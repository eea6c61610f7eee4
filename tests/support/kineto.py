"""PyTorch profiler files of a simulated job, with exact times in microseconds."""

import json

from overlaptrace.analysis.run import held_run
from overlaptrace.predict import report_of
from overlaptrace.read.importers import read_profiles

GEMM = "sm90_xmma_gemm_bf16bf16_bf16f32"
ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_bf16_RING_LL(ncclDevKernelArgsStorage<4096ul>)"
SEND_RECEIVE = "ncclDevKernel_SendRecv(ncclDevKernelArgsStorage<4096ul>)"
PID, COMPUTE_STREAM, START = 1000, 7, 1_000_000


class Training:
    """Each GPU runs one kernel at a time. Its host launches a step's kernels at once, and then syncs."""

    def __init__(self, size, facts="sequence"):
        """`facts` is how much the kernels' arguments say: "sequence", "group" or "none"."""
        self.size, self.facts, self.step_number, self.groups = size, facts, 0, {}
        self.events = [[] for _ in range(size)]
        self.host, self.gpu, self.began = ([START] * size for _ in range(3))

    def add(self, rank, category, name, start, took, thread=PID, **more):
        event = {
            "ph": "X",
            "cat": category,
            "name": name,
            "pid": PID,
            "tid": thread,
            "ts": start,
            "dur": took,
        }
        self.events[rank].append((self.step_number, event | {"args": more}))

    def _launch(self, rank):
        correlation = len(self.events[rank])
        self.add(rank, "cuda_runtime", "cudaLaunchKernel", self.host[rank] + 1, 1, correlation=correlation)
        self.host[rank] += 3
        return correlation, max(self.gpu[rank], self.host[rank])

    def _run(self, rank, name, stream, correlation, start, end, **more):
        self.add(rank, "kernel", name, start, end - start, stream, device=0, correlation=correlation, **more)
        self.gpu[rank] = end

    def compute(self, *lengths, name=GEMM):
        for rank, took in enumerate(lengths):
            if took:
                correlation, start = self._launch(rank)
                self._run(rank, name, COMPUTE_STREAM, correlation, start, start + took)

    def _meet(self, group, kernel, took, facts_of, within=()):
        stream, count = self.groups.get(group, (20 + len(self.groups), 0))
        self.groups[group] = stream, count + 1
        known = {"Process Group Name": str(stream), "Process Group Ranks": str(list(group))}
        known |= {"Seq": count} if self.facts == "sequence" else {}
        for rank in facts_of:
            for category, name in within:
                self.add(rank, category, name, self.host[rank], 3)
        launches = {rank: self._launch(rank) for rank in facts_of}
        end = max(start for _, start in launches.values()) + took
        for rank, launch in launches.items():
            more = {} if self.facts == "none" else known | facts_of[rank]
            self._run(rank, kernel, stream, *launch, end, **more)

    def all_reduce(self, took, ranks=None, kernel=ALL_REDUCE, within=()):
        """`within` has the category and name of each range round the launch."""
        ranks = tuple(ranks or range(self.size))
        self._meet(ranks, kernel, took, {rank: {"Collective name": "allreduce"} for rank in ranks}, within)

    def send(self, sender, receiver, took):
        facts = {
            sender: {"Collective name": "send", "Dst Rank": receiver},
            receiver: {"Collective name": "recv", "Src Rank": sender},
        }
        self._meet(tuple(range(self.size)), SEND_RECEIVE, took, facts)

    def sync(self):
        for rank, start in enumerate(self.host):
            self.host[rank] = max(self.gpu[rank], start + 1)
            self.add(rank, "cuda_runtime", "cudaDeviceSynchronize", start, self.host[rank] - start)

    def step(self, sync=True):
        if sync:
            self.sync()
        for rank, start in enumerate(self.began):
            self.add(
                rank, "user_annotation", f"ProfilerStep#{self.step_number}", start, self.host[rank] - start
            )
        self.began, self.step_number = list(self.host), self.step_number + 1

    def write(self, folder, ranks=None, offsets=None, first_steps=None):
        """The last two are by rank: how far its clock is ahead, and where its profile begins."""
        paths = []
        for rank in ranks or range(self.size):
            offset, first = ((own or {}).get(rank, 0) for own in (offsets, first_steps))
            events = [own | {"ts": own["ts"] + offset} for step, own in self.events[rank] if step >= first]
            job = {"rank": rank, "world_size": self.size}
            paths.append(folder / f"rank-{rank}.json")
            paths[-1].write_text(json.dumps({"distributedInfo": job, "traceEvents": events}))
        return paths


def reported(paths):
    return report_of(held_run(read_profiles(paths)))
