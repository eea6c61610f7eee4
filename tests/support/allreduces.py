"""Built traces of two allreduce algorithms, and their times worked out by hand. Times are microseconds.

A call costs CALL, adding a buffer costs ADD, and a message can be received `latency` after its send began.
"""

from support.built import KIB, Job

CALL, ADD, TRACED_LATENCY = 1, 5, 2


def reduce_bcast_time(size, latency):
    """Up a binomial tree, each level has a flight, a receive and an addition. Down it, nothing is added."""
    levels = size.bit_length() - 1
    return levels * (latency + CALL + ADD) + levels * (latency + CALL)


def allgather_time(size, latency):
    """The posts and the sends; then the last message's flight, or its own send if that is longer; the wait;
    and the additions."""
    return (2 * (size - 1) - 1) * CALL + max(latency, CALL) + CALL + (size - 1) * ADD


def crossover(size):
    levels = size.bit_length() - 1
    return ((size - 1) * (2 * CALL + ADD) - levels * (2 * CALL + ADD)) / (2 * levels - 1)


def _write(job, folder, ends):
    folder.mkdir(parents=True)
    for rank, end in zip(job.ranks, ends, strict=True):
        rank.write(folder, end)
    return folder


def reduce_bcast(folder, size):
    job, now = Job(size), [0] * size

    def hop(source, target):
        job[source].send(now[source], CALL, target, KIB, line=1 + (source < target))
        received = max(now[target], now[source] + TRACED_LATENCY) + CALL
        job[target].recv(now[target], received - now[target], source, KIB, line=3 + (source < target))
        now[source], now[target] = now[source] + CALL, received

    distances = [1 << level for level in range(size.bit_length() - 1)]
    for distance in distances:
        for parent in range(0, size, 2 * distance):
            hop(parent + distance, parent)
            now[parent] += ADD
    for distance in reversed(distances):
        for parent in range(0, size, 2 * distance):
            hop(parent, parent + distance)
    return _write(job, folder, now)


def allgather(folder, size):
    job, peers = Job(size), size - 1
    # No receive here begins before its send, so only a calibration can show the latency.
    job[0].link("intra-node", 16, TRACED_LATENCY)
    received = max(2 * peers * CALL, (2 * peers - 1) * CALL + TRACED_LATENCY) + CALL
    for rank in range(size):
        others = [(rank + shift) % size for shift in range(1, size)]
        receives = [job[rank].irecv(n * CALL, peer, KIB, took=CALL) for n, peer in enumerate(others)]
        for n, peer in enumerate(others):
            job[rank].send((peers + n) * CALL, CALL, peer, KIB, line=2)
        job[rank].wait(2 * peers * CALL, received - 2 * peers * CALL, receives, line=3)
    return _write(job, folder, [received + peers * ADD] * size)
