"""Where the search for a rank's step begins: the innermost loop of the main part of its run."""

import numpy as np

from overlaptrace.analysis.loops.loop import Loop, is_krylov, one_of_each
from overlaptrace.analysis.loops.sequence import EXCHANGES, REDUCES, WAITS, WRITES, Calls, is_set_up
from overlaptrace.analysis.loops.thresholds import (
    CONVINCING_ROUNDS,
    FEWEST_ROUNDS,
    LEAST_SHARE_OF_RUN,
    WEIGHT_OF_SET_UP,
)
from overlaptrace.arrays.intervals import clusters


def _main_phase(calls: Calls) -> np.ndarray | None:
    """Its places. Places whose calls interleave belong to one phase."""
    places = np.flatnonzero(calls.counts >= FEWEST_ROUNDS)
    if not len(places):
        return None
    first, last = calls.first_call[places], calls.last_call[places]
    phase = clusters(first, last)
    heads = np.searchsorted(phase, np.arange(phase[-1] + 1))
    first, last = first[heads], np.maximum.reduceat(last, heads)
    rounds = np.maximum.reduceat(calls.counts[places], heads)
    length = calls.unpaused(calls.settled_ns[last]) - calls.clock_ns[first]
    exchanges = np.bitwise_or.reduceat(calls.does[places], heads) & (EXCHANGES | REDUCES)
    weight = length * np.where(exchanges, 1, WEIGHT_OF_SET_UP)
    counts, does = calls.counts[places], calls.does[places]
    is_one_solve = is_krylov(
        np.add.reduceat(counts * (does & REDUCES > 0), heads) / np.minimum.reduceat(counts, heads)
    )
    steps_follow = np.cumsum((exchanges > 0)[::-1])[::-1] > 1
    outer = set(calls.stack(places[-1]))
    is_named = [
        follow and all(any(map(is_set_up, set(calls.stack(place)) - outer)) for place in own)
        for follow, own in zip(steps_follow, np.split(places, heads[1:]), strict=True)
    ]
    weight *= np.where((is_one_solve & steps_follow) | is_named, WEIGHT_OF_SET_UP, 1)
    weight *= np.log(np.minimum(rounds, CONVINCING_ROUNDS))
    best, run = int(weight.argmax()), np.diff(calls.unpaused(np.array(calls.span_ns)))[0]
    # A suite of benchmarks has many loops and no step. One of two or three parts may still be the main one.
    if 3 * weight[best] < weight.sum() or length[best] < LEAST_SHARE_OF_RUN * run:
        return None
    return (calls.first_call <= last[best]) & (calls.last_call >= first[best])


def _finest(calls: Calls, phase: np.ndarray) -> int:
    """The place that cuts the phase's time finest, by entropy, to which a burst of calls is much like one."""
    gap = np.diff(calls.clock_ns[calls.by_place], append=0)
    gap[calls.firsts + calls.counts - 1] = 0
    repeats = phase & (calls.counts >= FEWEST_ROUNDS)
    whole = calls.clock_ns[calls.last_call[repeats].max()] - calls.clock_ns[calls.first_call[repeats].min()]
    share = np.maximum(gap, 1).astype(np.float32) / np.float32(whole + 1)
    entropy = np.add.reduceat(-share * np.log(share), calls.firsts, dtype=np.float64)
    for wanted in (EXCHANGES | REDUCES, ~0):
        usable = repeats & (calls.does & (WAITS | WRITES) == 0) & ((calls.does | WAITS) & wanted > 0)
        if usable.any() and 2 * entropy[usable].max() >= entropy[repeats & (calls.does & WRITES == 0)].max():
            return int(np.argmax(np.where(usable, entropy, -np.inf)))
    return int(np.argmax(np.where(repeats, entropy, -np.inf)))


def _without_set_up(loop: Loop) -> Loop:
    """Without stacks, a set-up loop may share the place. Its rounds lack the body's other places and pace."""
    calls = loop.calls
    first, last = loop.begun[calls.first_call], loop.begun[calls.last_call]
    unbroken = (loop.visits >= FEWEST_ROUNDS) & (loop.visits > last - first)
    for place in one_of_each(np.flatnonzero(unbroken & (loop.visits < len(loop) - 1)), loop.visits):
        # Its calls may precede or follow the marks of their rounds.
        follows = int(last[place] != len(loop) - 1)
        begin = max(int(first[place]) - follows, 0)
        kept = slice(begin, begin + loop.visits[place])
        inside, outside = loop.lengths_ns[kept], np.delete(loop.lengths_ns, kept)
        if len(outside) and inside.sum() > outside.sum() and np.median(inside) > 2 * np.median(outside):
            return Loop(calls, loop.marks[kept], loop.phase)
    return loop


def innermost_loop(calls: Calls) -> Loop | None:
    if (phase := _main_phase(calls)) is None:
        return None
    loop = Loop(calls, calls.calls_of(_finest(calls, phase)), phase)
    return loop if calls.has_stacks else _without_set_up(loop)
