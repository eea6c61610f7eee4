"""What holds for any program, on seeded random ones."""

import random

import numpy as np
import pytest
from predict.runs import loaded, outlook_of
from support.built import KIB, MIB, Job

from overlaptrace.predict import Scenario, predict, prepare


def random_run(folder, seed):
    """Messages, polls and collectives in an order that cannot deadlock, each ending after its peers began."""
    dice = random.Random(seed)
    size = dice.randint(2, 5)
    job = Job(size, [f"node{dice.randrange(3)}" for _ in range(size)] if seed % 2 else None)
    now, pending = [0] * size, [[] for _ in range(size)]

    def finish(rank):
        if pending[rank]:
            requests, ready = zip(*pending[rank], strict=True)
            for _ in range(dice.choice((0, 0, 3))):
                job[rank].test(now[rank], 1, line=8)
                now[rank] += dice.choice((1, 50))
            took = max(max(ready) - now[rank], 0) + dice.randint(1, 300)
            dice.choice((job[rank].wait, job[rank].test))(now[rank], took, requests, line=8)
            now[rank], pending[rank] = now[rank] + took, []

    for tag in range(40):
        now = [time + dice.choice((0, 1, 30, 700)) for time in now]
        data = dice.choice((0, KIB, 64 * KIB, 4 * MIB))
        if dice.random() < 0.2:
            function, root = dice.choice((("Allreduce", -1), ("Bcast", 0), ("Reduce", 1), ("Iallreduce", -1)))
            last = max(now)
            for rank in range(size):
                took = 1 if function[0] == "I" else last - now[rank] + dice.randint(1, 200)
                request = job[rank].collective(function, now[rank], took, data, root=root, line=9)
                pending[rank] += [(request, last)] * (function[0] == "I")
                now[rank] += took
        else:
            sender, receiver = dice.randrange(size), dice.randrange(size)
            ready = max(now[sender], now[receiver]) + 1
            pending[sender].append((job[sender].isend(now[sender], receiver, data, tag=tag), ready))
            now[sender] += 1
            pending[receiver].append(
                (job[receiver].irecv(now[receiver], sender, data, tag=tag, line=2), ready)
            )
            now[receiver] += 1
        finish(dice.randrange(size))
    for rank in range(size):
        finish(rank)
    return loaded(job, folder, *now)


@pytest.mark.parametrize("seed", range(8))
def test_any_run_replays_and_keeps_the_order_of_scenarios(tmp_path, seed):
    trace = random_run(tmp_path, seed)
    base = prepare(trace)
    _, outlook = outlook_of(trace)
    pieces = outlook.critical_path.pieces
    assert (pieces["start_ns"][1:].to_numpy() == pieces["end_ns"][:-1].to_numpy()).all()
    assert pieces["end_ns"].iat[-1] - pieces["start_ns"].iat[0] == base.measured_ns
    assert all(0 < ratio <= 1 for ratio in vars(outlook.efficiency).values())
    assert all(gain is None or 0 <= gain.share < 1 for gain in outlook.gains)

    def takes(**changes):
        result = predict(base, Scenario(**changes))
        assert result.low_seconds <= result.predicted_seconds <= result.high_seconds
        return result.predicted_seconds

    work = np.bincount(base.graph.column("rank"), base.graph.column("gap")).max() * 1e-9
    assert work - 1e-12 <= takes(ideal=True) <= min(takes(), takes(progress="offloaded"))
    assert takes(latency_seconds=1e-6, bits_per_second=1e11) <= takes(
        latency_seconds=1e-2, bits_per_second=1e8
    )
