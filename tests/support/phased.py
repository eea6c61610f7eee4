"""A built job with set-up, ten marked steps of 10 ms from 100 ms on, and output."""

from support.built import MIB, Job

END = 250_000


def phased_job(ranks=2):
    """Each step posts a ring's exchange, computes, and waits 1 ms in region "halo"; from step 6, 2 ms."""
    job = Job(ranks)
    for rank in job.ranks:
        rank.collective("Bcast", 50_000, 5000, MIB * (not rank.index), MIB * bool(rank.index), root=0, line=5)
        for step in range(10):
            at, copy = 100_000 + 10_000 * step, 1000 if step < 5 else 2000
            rank.region("step", at, at + 10_000)
            receive = rank.irecv(at, (rank.index - 1) % ranks, MIB, line=10)
            send = rank.isend(at + 2, (rank.index + 1) % ranks, MIB, line=11)
            rank.region("halo", at + 6990, at + 7010 + copy, depth=1)
            rank.landed(receive, at + 7000, at + 7000 + copy)
            rank.wait(at + 7000, copy, [receive, send], line=20)
        rank.collective("Barrier", 240_000, 100, line=30)
    job[ranks - 1].region("output", 210_000, 230_000)
    return job
