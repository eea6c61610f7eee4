"""Built traces whose every time is known, for the viewer's and the exports' tests."""

import dataclasses

import numpy as np
import pandas as pd
from support.built import Job

from overlaptrace.trace import NONE, WATCHED_WORDS, Frame, Trace, table

MS = 1_000_000
MESSAGES, MESSAGE_BYTES, FIRST_TAG = 4, 8 * 2**20, 10
START_UP_NS, STEP_NS, COMPUTE_NS, TEST_NS = 100 * MS, 40 * MS, 30 * MS, 2 * MS
# This step's Tests take longer, which makes it every finding's worst instance.
SLOW_STEP, SLOW_TEST_NS = 5, 2_400_000

HOSTILE = """</script><!--<img src=x onerror="window.ran=1"> 'a' "b" &amp; \\u003c ${c} <!-- slot: data -->"""


def tests_start(step):
    return START_UP_NS + step * STEP_NS + COMPUTE_NS


def _rows(name, rows):
    return table(name, **{column: [row[column] for row in rows] for column in rows[0]})


def halo(steps=12):
    """Rank 0 sends four messages a step. Nothing moves until rank 1 lands one in each of four Tests."""
    calls, operations, landings = [], [], []

    def call(rank, function, role, site, start, length, empty=False):
        times = {"start_ns": start, "end_ns": start + length, "busy_ns": length, "longest_ns": length}
        what = {"function": function, "role": role, "site": site, "empty": empty}
        calls.append(
            {"rank": rank, "lane": rank, **what, **times, "cpu_ns": length if length > 50_000 else NONE}
        )
        return len(calls) - 1

    for rank, kind, function in ((0, "send", "MPI_Send_init"), (1, "receive", "MPI_Recv_init")):
        call(rank, "MPI_Init", "lifecycle", NONE, 0, START_UP_NS)
        for step in range(steps):
            post = call(rank, "MPI_Startall", "post", 0, START_UP_NS + step * STEP_NS, 10_000)
            begin, length = tests_start(step), SLOW_TEST_NS if step == SLOW_STEP else TEST_NS
            if kind == "send":
                payers = [call(rank, "MPI_Waitall", "wait", 2, begin, MESSAGES * length)]
            else:
                payers = [
                    call(rank, "MPI_Testall", "test", 1, begin + n * length, length - 500, n < MESSAGES - 1)
                    for n in range(MESSAGES)
                ]
            for n in range(MESSAGES):
                if kind == "receive":
                    seen = {"since_ns": calls[payers[n]]["start_ns"], "seen_ns": calls[payers[n]]["end_ns"]}
                    words = {"words": WATCHED_WORDS, "last_word": WATCHED_WORDS - 1}
                    landings.append({"operation": len(operations), **seen, **words})
                operations.append(
                    {"rank": rank, "kind": kind, "function": function, "comm": 0, "peer": 1 - rank}
                    | {"post_call": post, "complete_call": payers[-1], "tag": FIRST_TAG + n}
                    | {"post_ns": calls[post]["start_ns"], "complete_ns": calls[payers[-1]]["end_ns"]}
                    | {"bytes": MESSAGE_BYTES, "memory": "host", "watched_words": WATCHED_WORDS * rank}
                    | {"partner": ((1 - rank) * steps + step) * MESSAGES + n}
                )

    lines = [70, 88, 95]
    return Trace(
        ranks=table(
            "ranks", rank=[0, 1], host="node0", start_ns=START_UP_NS, end_ns=START_UP_NS + steps * STEP_NS
        ),
        lanes=table("lanes", rank=[0, 1], name="main thread", main=True),
        sites=table("sites", label=[f"halo.c:{n}" for n in lines], file="/src/halo.c", line=lines),
        calls=_rows("calls", calls),
        operations=_rows("operations", operations),
        landings=_rows("landings", landings),
        communicators=table("communicators", name=["halo ring"], members=pd.Series([np.arange(2)])),
        hosts=("node0", "node0"),
        watch="read",
        command="mpiexec -n 2 ./halo",
    )


def hostile():
    """The halo with a GPU on rank 0, and markup in every name that a traced program controls."""
    trace = halo()
    starts = START_UP_NS + STEP_NS * np.arange(12) + MS
    return dataclasses.replace(
        trace,
        ranks=trace.ranks.assign(host=HOSTILE),
        lanes=table(
            "lanes",
            rank=[0, 1, 0],
            kind=["thread", "thread", "stream"],
            name=HOSTILE,
            main=[True, True, False],
            device=[NONE, NONE, 0],
        ),
        sites=trace.sites.assign(label=[f"{HOSTILE}:{line}" for line in trace.sites["line"]], file=HOSTILE),
        communicators=trace.communicators.assign(name=HOSTILE),
        regions=table(
            "regions", rank=1, lane=1, name=f"region {HOSTILE}", start_ns=starts, end_ns=starts + 28 * MS
        ),
        device_work=table(
            "device_work",
            rank=0,
            lane=2,
            name=f"kernel {HOSTILE}",
            start_ns=starts + MS,
            end_ns=starts + 28 * MS,
            launch_lane=0,
            launch_ns=starts,
        ),
        device_calls=table(
            "device_calls",
            rank=0,
            lane=0,
            function=f"launch {HOSTILE}",
            start_ns=starts,
            end_ns=starts + MS // 2,
        ),
        hosts=(HOSTILE, HOSTILE),
        command=HOSTILE,
        gaps=(f"A gap in {HOSTILE}.",),
    )


def gpu_only():
    """No MPI: 10 ms of compute, and a 4 ms all-reduce of which the first 3 ms lie behind it."""
    return Trace(
        ranks=table("ranks", rank=[0], end_ns=11 * MS),
        lanes=table("lanes", rank=0, kind="stream", name=["stream 7", "stream 20"], device=0),
        device_work=table(
            "device_work",
            rank=0,
            lane=[0, 1],
            name=["gemm", "ncclAllReduce"],
            communication=[False, True],
            start_ns=[0, 7 * MS],
            end_ns=[10 * MS, 11 * MS],
        ),
        hosts=("",),
    )


def between_hosts(steps=4):
    """A message crosses a link of unknown speed at some time during the compute, and is then copied out."""
    job = Job(2, ["node0", "node1"])
    for at in range(100, 20_000 * steps, 20_000):
        send, receive = job[0].isend(at, 1, 1 << 20), job[1].irecv(at, 0, 1 << 20)
        job[0].wait(at + 15_000, 300, [send], line=2)
        job[1].wait(at + 15_000, 300, [receive], line=2)
        job[1].landed(receive, at + 15_000, at + 15_300)
    return job, 20_000 * steps


def relay(steps=6):
    """Rank 0 works for 5 ms, or 8 in step 4, and each rank then passes a message on to the next."""
    job, at = Job(4), 1000
    for step in range(steps):
        sent = at + (8000 if step == 3 else 5000)
        for rank in job.ranks:
            rank.region("step", at, sent + 100)
            if rank.index:
                rank.recv(
                    at, sent + 10 * rank.index - at, rank.index - 1, 8, line=[("halo.c", 7, HOSTILE), 20]
                )
            if rank.index < 3:
                rank.send(sent + 10 * rank.index + 1, 1, rank.index + 1, 8, line=30)
        at = sent + 100
    return job, at + 2000


def crashed():
    """A ring of five. Rank 3 dies inside a send, while 0 and 4 still work. Until then, 0 was slow."""
    job = Job(5)
    for rank in job.ranks:
        for at in range(0, 60_000, 10_000):
            begin = at + (8000 if rank.index == 0 else 1000)
            rank.collective("Barrier", begin, at + 8010 - begin, line=10)
        if rank.index == 3:
            rank.send(61_000, None, 4, 8, line=33)
        elif rank.index in (1, 2):
            rank.recv(61_500 + rank.index, None, (rank.index - 1) % 5, 8, line=20)
    return job


def late_kernel():
    """Rank 0's all-reduce spins from 2 ms, beside compute until 4, and moves once rank 1's starts at 8."""
    stack = (Frame("all_reduce", "", 0, "all_reduce", ""), Frame("train.py:5", "train.py", 5, "step", ""))
    return Trace(
        ranks=table("ranks", rank=[0, 1], end_ns=10 * MS),
        lanes=table("lanes", rank=[0, 0, 1, 1], kind="stream", name=["stream 7", "stream 20"] * 2, device=0),
        sites=table("sites", label=["all_reduce"], stack=pd.Series([stack]), user_frame=1),
        device_work=table(
            "device_work",
            rank=[0, 0, 1, 1],
            lane=[0, 1, 2, 3],
            name=["gemm", "ncclAllReduce"] * 2,
            communication=[False, True] * 2,
            site=[NONE, 0] * 2,
            last_arrival=[NONE, 3] * 2,
            start_ns=np.array([0, 2, 0, 8]) * MS,
            end_ns=np.array([4, 10, 8, 10]) * MS,
        ),
        hosts=("", ""),
    )
