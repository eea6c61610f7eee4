"""What holds for any program, on seeded random ones."""

import random
from dataclasses import replace

import numpy as np
import pytest
from predict.runs import loaded, outlook_of
from support.built import KIB, MIB, Job

from overlaptrace.predict import Scenario, predict, prepare
from overlaptrace.predict.graph import RECEIVE
from overlaptrace.predict.replay import simulate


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
        return predict(base, Scenario(**changes)).predicted_seconds

    work = np.bincount(base.graph.steps.rank, base.graph.steps.gap).max() * 1e-9
    assert work - 1e-12 <= takes(ideal=True) <= min(takes(), takes(progress="offloaded"))
    assert takes(latency_seconds=1e-6, bits_per_second=1e11) <= takes(
        latency_seconds=1e-2, bits_per_second=1e8
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_range_holds_a_link_that_misses_its_rate_by_a_little(tmp_path, seed):
    base = prepare(random_run(tmp_path, seed))
    slower, given, faster = (predict(base, Scenario(bits_per_second=bits)) for bits in (0.97e8, 1e8, 1.03e8))
    assert given.low_seconds < faster.predicted_seconds < slower.predicted_seconds < given.high_seconds


@pytest.mark.parametrize("seed", range(4))
def test_under_any_costs_a_replay_ends_and_no_message_arrives_before_it_was_sent(tmp_path, seed):
    base, dice = prepare(random_run(tmp_path, seed)), np.random.default_rng(seed)
    graph, model = base.graph, base.fitted.model
    receives = np.flatnonzero((graph.role == RECEIVE) & (model.awaited_in >= 0))

    def any_size(count=None):
        return dice.choice([0, 1e-3, 1, 1e3, 1e9], count)

    for _ in range(50):
        network = {name: any_size() for name in ("latency_ns", "ns_per_byte", "buffer_bytes", "burst_bytes")}
        costs = {name: any_size(len(getattr(model, name))) for name in ("gap_ns", "cost_ns", "copy_ns")}
        flags = {name: dice.random(len(graph.role)) < 0.5 for name in ("progresses", "copy_off_core")}
        times = simulate(graph, replace(model, network=replace(model.network, **network), **costs, **flags))
        assert (times["end"] >= times["start"]).all()
        sent = times["start"][graph.post_step[graph.needs[receives]]]
        assert (times["end"][model.awaited_in[receives]] >= sent).all()
