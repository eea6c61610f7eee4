"""Built runs for the replay's tests. Times are microseconds."""

import pytest
from support.built import MIB, Job

import overlaptrace
from overlaptrace.analysis import analyse
from overlaptrace.predict import Scenario, full_outlook, predict, prepare

TWO_HOSTS = ["node0", "node1"]
# At this many bits a second, a MiB takes a millisecond.
MIB_A_MS = 8000 * MIB


def near(microseconds, within=3):
    """Each call has a microsecond of overhead, which these tests leave out of their sums."""
    return pytest.approx(microseconds, abs=within)


def loaded(job, folder, *ends):
    """One end for all ranks, or one for each."""
    folder.mkdir(exist_ok=True)
    for rank, end in zip(job.ranks, ends * job.size if len(ends) == 1 else ends, strict=True):
        rank.write(folder, end)
    return overlaptrace.load(folder)


def takes(trace, probe=None, **changes):
    return predict(prepare(trace, probe), Scenario(**changes)).predicted_seconds * 1e6


def outlook_of(trace):
    analysis = analyse(trace)
    return analysis, full_outlook(analysis, prepare(trace))


def gains(trace):
    analysis, outlook = outlook_of(trace)
    return {finding.kind: outlook.gain(number) for number, finding in enumerate(analysis.findings)}


def path_of(trace):
    lines = outlook_of(trace)[1].critical_path.lines
    return {(line.cause, line.site): round(line.seconds * 1e6) for line in lines.itertuples()}


def rdma(size, hosts=None):
    return Job(size, hosts or [f"node{rank}" for rank in range(size)], rdma=1)


def halo(job, work=30_000, transfer=8000, size=8 * MIB, post=1):
    """Both ranks post at 0, work, and then sit through the transfer."""
    for rank in (0, 1):
        receive = job[rank].irecv(0, 1 - rank, size, line=10)
        send = job[rank].isend(1, 1 - rank, size, took=post, line=11)
        job[rank].wait(work, transfer, [receive, send], line=12)
        job[rank].landed(receive, work, work + transfer)
    return job


def calibrated(job, latency, microseconds_a_mib):
    job[0].link("inter-node", 16, latency)
    job[0].link("inter-node", 4 * MIB, latency + 4 * microseconds_a_mib)
    return job
