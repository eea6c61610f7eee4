"""Seeded jobs that mix every kind of traffic that crosses ranks, with times that respect causality."""

import random

from support.built import KIB, MIB, WORLD, Job

from overlaptrace.read.format import Op

HALF = 2
SIZES = (8, 4 * KIB, 300 * KIB, MIB)
PHASE = 5000


def _halo(job, dice, at, line):
    size, work = dice.choice(SIZES), dice.choice((0, 2500))
    for rank in job.ranks:
        left, right = (rank.index - 1) % job.size, (rank.index + 1) % job.size
        start = at + dice.uniform(0, 200)
        receives = [rank.irecv(start + 2 * n, left, size, tag=n, line=line) for n in range(2)]
        sends = [rank.isend(start + 5 + 2 * n, right, size, tag=n, line=line + 1) for n in range(2)]
        now = max(start + 10 + work * dice.uniform(0.2, 1), at + 220)
        if work and dice.random() < 0.7:
            for receive in receives:
                rank.test(now, took := dice.uniform(200, 400), [receive], line=line + 2)
                rank.landed(receive, now, now + took)
                now += took + 1
            receives = []
        rank.wait(now, at + dice.uniform(3700, 4000) - now, receives + sends, line=line + 3)


def _stalling(job, dice, at, line):
    """The senders compute while their receivers sit in MPI."""
    for sender, receiver in zip(job.ranks[::2], reversed(job.ranks[1::2]), strict=False):
        request = sender.isend(at + 10, receiver.index, MIB, line=line)
        sender.wait(at + 4000, dice.uniform(200, 300), [request], line=line + 1)
        receiver.recv(at + dice.uniform(0, 20), 4200, sender.index, MIB, line=line + 2)


def _incast(job, dice, at, line):
    root, *senders = reversed(job.ranks)
    for number, rank in enumerate(senders):
        rank.send(at + dice.uniform(0, 50), 600 + 400 * number, root.index, MIB, line=line)
        root.recv(at + 60 + 400 * number, 399, rank.index, MIB, line=line + 1)


def _probing(job, dice, at, line):
    """Half of the ranks wait in a probe for the others."""
    for receiver, sender in zip(job.ranks, job.ranks[(job.size + 1) // 2 :], strict=False):
        sender.send(at + dice.uniform(1000, 3000), 5, receiver.index, 8, tag=7, line=line)
        receiver.call("Probe", "probe", at + dice.uniform(0, 99), 3100, line + 1)
        receiver.operation(Op.PROBE, sender.index, 7, 8, lasting=False)
        receiver.recv(at + 3300, 5, sender.index, 8, tag=7, line=line + 2)


def _collectives(job, dice, at, line):
    size = dice.choice(SIZES)
    for rank in job.ranks:
        start = dice.uniform(0, 1500)
        rank.collective("Allreduce", at + start, dice.uniform(1600, 1700) - start, size, line=line)
        start = dice.uniform(1800, 2000)
        request = rank.collective("Ibcast", at + start, 3, size, root=0, line=line + 1, comm=HALF)
        rank.wait(at + dice.uniform(2100, 3500), dice.uniform(10, 900), [request], line=line + 2)


def _get_stuck(job, dice, at):
    """Two ranks wait for each other, and the rest for them."""
    one, other = dice.sample(job.ranks, 2)
    for rank in job.ranks:
        if rank in (one, other):
            rank.recv(at, None, (other if rank is one else one).index, 8, line=90)
        else:
            rank.collective("Barrier", at + dice.uniform(0, 99), None, line=91, comm=WORLD)


def write(folder, seed):
    """The seed's lowest bits choose: hosts with clocks of their own, calibration, a hang, a lost rank."""
    several_hosts, calibrated, hangs, loses_a_rank = (seed >> bit & 1 for bit in range(4))
    dice = random.Random(seed)
    size = dice.randint(5, 8)
    hosts = [f"node{dice.randrange(3) * several_hosts}" for _ in range(size)]
    clocks = {host: (dice.randrange(10**9), dice.uniform(-1e-5, 1e-5)) for host in sorted(set(hosts))}
    job = Job(size, hosts, clocks)
    for rank in job.ranks:
        rank.communicator(HALF, range(rank.index % 2, size, 2))
        for scope in ("intra-node", "inter-node") * calibrated:
            rank.link(scope, 0, dice.uniform(1, 9))
            rank.link(scope, MIB, dice.uniform(200, 900))
    phases = [_halo, _collectives, _probing, *dice.sample([_halo, _stalling, _incast], 2)] * 3
    for number, phase in enumerate(phases):
        phase(job, dice, 100 + number * PHASE, line=10 * (1 + number % 5))
        job[number % size].region(f"part {number % 3}", 99 + number * PHASE, (number + 1) * PHASE)
    end = 200 + len(phases) * PHASE
    if hangs:
        _get_stuck(job, dice, end)
    job.write(folder, None if hangs else end)
    if loses_a_rank:
        next(folder.glob(f"rank{dice.randrange(size)}.*")).unlink()
    return folder
