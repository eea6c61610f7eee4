"""Climbs from a rank's innermost loop to its time step.

Whatever happens only in some rounds of a loop is either the body of a loop round it, as a time step is round
a solver, or an occasional task, as output is. Each function that proposes an outer loop tells them apart.
"""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from overlaptrace.analysis.loops.loop import (
    Loop,
    commonest,
    is_krylov,
)
from overlaptrace.analysis.loops.sequence import BARRIER, EXCHANGES, REDUCES, WRITES, is_solver
from overlaptrace.analysis.loops.thresholds import (
    FEWEST_ROUNDS,
    FEWEST_UNEXPLAINED,
    LARGE_SHARE,
    LONGEST_BURST,
    MOST_FACES,
    MOST_NEIGHBOURS,
    MOST_PLACES,
    MOST_STAGES,
    REGULAR,
    WORK_IN_BURSTS,
    WORK_IN_LONG_BURSTS,
    WORK_IN_SOLVES,
    WORK_IN_STEADY_SOLVES,
)
from overlaptrace.arrays import starts_run


def _is_fixed(sizes: np.ndarray) -> bool:
    """Whether these numbers of rounds are one number. The first and last may be cut short."""
    return commonest(sizes[1:-1] if len(sizes) > FEWEST_ROUNDS else sizes[:-1])[1] >= REGULAR


def _solvers(loop: Loop) -> set[str]:
    """The functions that hold the whole body, and are named as a solver."""
    # Such a name may belong to the loop inside: each round of this one is then a whole call of the solver.
    if loop.holds_solver:
        return set()
    stacks = [set(loop.calls.stack(place)) for place in np.flatnonzero(loop.in_body).tolist()]
    return set(filter(is_solver, set.intersection(*stacks)))


def _in_a_solver(loop: Loop, outer_place: int) -> bool:
    """Whether the body is, and the outer place is not."""
    return bool(_solvers(loop) - set(loop.calls.stack(outer_place)))


def _is_inner_loop(loop: Loop, firsts: np.ndarray, does: int, places: np.ndarray) -> bool:
    """Whether runs of rounds that begin at `firsts`, with these places between them, are parts of steps."""
    sizes = np.diff(firsts, append=len(loop))
    if len(sizes) < FEWEST_ROUNDS or 2 * np.count_nonzero(sizes == 1) > len(sizes):
        return False
    # Messages in one direction, beside a loop that needs no answer to its own, carry output to one rank.
    exchanges = (does | loop.does) & EXCHANGES == EXCHANGES and does & EXCHANGES != 0
    if loop.does & EXCHANGES == EXCHANGES and does & EXCHANGES != EXCHANGES:
        does, exchanges = does | WRITES * exchanges, False
    iterates = not loop.holds_solver and bool(is_krylov(loop.reductions))
    if not _is_fixed(sizes):
        if does & WRITES and not exchanges and not iterates:
            return False
        return loop.reductions > 0 or len(sizes) >= FEWEST_UNEXPLAINED
    size = commonest(sizes)[0]
    if not exchanges:
        return not does & WRITES and (size <= MOST_STAGES or _in_a_solver(loop, places[0]))
    if size <= MOST_FACES or _in_a_solver(loop, places[0]) or (iterates and does & REDUCES):
        return True
    lengths, calls = loop.lengths_ns, loop.calls.counts
    share_of_time = (lengths[firsts[1:] - 1] - np.median(lengths)).mean() * len(firsts) / (lengths.sum() + 1)
    share_of_calls = calls[places].sum() / (calls[places].sum() + calls[loop.in_body].sum())
    return max(share_of_time, share_of_calls) >= LARGE_SHARE / (1 + iterates)


def _runs_between(loop: Loop, places: np.ndarray) -> np.ndarray | None:
    """The first rounds of the runs that these places part, if each run has a visit of its own.

    An outer loop's body is there in every one of its rounds, so also before the first inner round or after
    the last. An occasional task mostly has rounds on both sides.
    """
    calls = loop.calls
    in_step = loop.in_body & (calls.counts % len(loop) == 0)
    first = calls.first_call[in_step].min(initial=loop.marks[0])
    last = calls.last_call[in_step].max(initial=loop.marks[-1])
    leader, trailer = places[calls.first_call[places].argmin()], places[calls.last_call[places].argmax()]
    leads, trails = calls.first_call[leader] < first, calls.last_call[trailer] > last
    begun = loop.begun[calls.calls_of(trailer if trails and not leads else leader)]
    firsts = begun[starts_run(begun) & (begun > 0) & (begun < len(loop))]
    # What the solver itself first does after most of its rounds is a check that begins late.
    if not leads and len(firsts) and 2 * firsts[0] > len(loop) and _solvers(loop) & set(calls.stack(trailer)):
        return None
    if leads or trails or loop.only_posts:
        return np.hstack((0, firsts))
    # Without stacks, set-up and the outer body may call the inner loop's places too.
    is_stub = len(firsts) > 1 and 2 * firsts[0] < np.diff(firsts).min()
    return firsts if is_stub and not calls.has_stacks else None


def _by_other_places(loop: Loop) -> Iterator[Loop]:
    visits = loop.visits
    for count in np.unique(visits[(visits >= FEWEST_ROUNDS) & (4 * visits <= 3 * len(loop) + 4)])[::-1][
        :MOST_PLACES
    ]:
        places = np.flatnonzero(visits == count)
        if count >= len(loop) or (firsts := _runs_between(loop, places)) is None:
            continue
        does = int(np.bitwise_or.reduce(loop.calls.does[places]))
        awaits_posts = loop.only_posts and len(firsts) >= FEWEST_ROUNDS and not does & WRITES
        if awaits_posts or _is_inner_loop(loop, firsts, does, places):
            yield loop.grouped(firsts)
            return


def _period(values: np.ndarray, longest: int) -> int:
    """After how many rounds the values repeat, up to `longest`; 1 if they do not, or never change."""
    longest, middle = min(longest, len(values) // FEWEST_ROUNDS), len(values) // 2
    sample = values[max(middle - 16 * longest, 0) : middle + 16 * longest]
    if longest < 2 or (sample == sample[0]).all():
        return 1
    windows = sliding_window_view(sample, longest + 1)
    changes = (windows[:, 1:] != windows[:, :1]).sum(axis=0)
    period = int(np.argmax(changes <= (1 - REGULAR) * changes[0])) + 1
    breaks = np.count_nonzero(values[period:] != values[:-period])
    return period if breaks <= (1 - REGULAR) * np.count_nonzero(values[1:] != values[:-1]) else 1


def _every(loop: Loop, period: int, values: np.ndarray) -> Loop:
    """Rounds at the start that break the pattern are set-up, and those left over at the end are output."""
    first = min(int(np.argmax(values[period:] == values[:-period])), len(loop) % period)
    return loop.grouped(slice(first, len(loop) - period + 1, period))


def _by_pattern(loop: Loop) -> Iterator[Loop]:
    """The same places serve each neighbour, field or level in turn."""
    calls = loop.calls
    if calls.does[loop.marked_place] & EXCHANGES:
        peer, size = calls.peer[loop.marks], calls.size[loop.marks]
        if (period := _period(peer, MOST_NEIGHBOURS)) > 1:
            yield _every(loop, period, peer)
        period = _period(size, MOST_NEIGHBOURS)
        if 1 < period <= MOST_FACES or (period > 1 and 2 * len(np.unique(size[-period:])) >= period):
            yield _every(loop, period, size)
    for place, counts in loop.per_round.items():
        if (period := _period(counts, MOST_FACES if calls.does[place] & EXCHANGES else MOST_STAGES)) > 1:
            yield _every(loop, period, np.hstack((counts[:-1], counts[-1 - period])))


def _runs_between_odd(loop: Loop, is_odd: np.ndarray, odd_before: bool) -> np.ndarray | None:
    """As _runs_between, where the outer body shows only as rounds unlike the rest."""
    begins, ends = np.flatnonzero(np.diff(is_odd, prepend=False, append=False)).reshape(-1, 2).T
    if len(begins) < FEWEST_ROUNDS or commonest(ends - begins)[1] < REGULAR:
        return None
    if is_odd[0]:
        return begins
    return np.hstack((0, ends[ends < len(loop)])) if odd_before or is_odd[-1] else None


def _by_odd_rounds(loop: Loop) -> Iterator[Loop]:
    """The step calls a solver's places too, as when both use one halo routine and there are no stacks."""
    calls = loop.calls
    if loop.holds_solver or not loop.reductions:
        return
    for place, counts in loop.per_round.items():
        usual = commonest(counts)[0]
        proposed = []
        if 0 < 3 * len(extra := counts[counts > usual]) <= len(loop) and commonest(extra)[1] >= REGULAR / 2:
            before_first = np.searchsorted(calls.calls_of(place), loop.marks[0])
            proposed.append(_runs_between_odd(loop, counts > usual, before_first > usual))
        if calls.does[place] & REDUCES and not calls.has_stacks:
            proposed.append(_runs_between_odd(loop, counts == 0, False))
        for firsts in proposed:
            if firsts is not None and _is_inner_loop(loop, firsts, loop.does, np.array([place])):
                yield loop.grouped(firsts)


def _by_bursts(loop: Loop, rare: int) -> Iterator[Loop]:
    """Nothing but a long stretch of work parts the steps. The `rare` longest may be checkpoints."""
    work = loop.work_ns
    usual = np.sort(work)[: len(work) - 1 - rare]
    if len(usual) < FEWEST_ROUNDS or not usual[-1]:
        return
    # The long rounds of a solver need hold only part of the work.
    may_solve = not loop.holds_solver and loop.reductions > 0
    elapsed = usual.cumsum()
    typical = usual[elapsed.searchsorted(elapsed[-1] * (WORK_IN_STEADY_SOLVES if may_solve else 1 / 2))]
    typical = min(typical, np.median(usual[usual.searchsorted(typical / 4) :]))
    is_long = work >= typical / 4
    firsts = np.hstack((0, np.flatnonzero(is_long) + 1))
    if not FEWEST_ROUNDS <= len(firsts) <= len(loop) * 2 // 3:
        return
    sizes, within = np.diff(firsts, append=len(loop)), work[~is_long].sum()
    share = within / (within + np.median(work[is_long]) * len(firsts))
    # A call that only the long rounds have was there to be judged by what it does, unless the others are
    # no rounds at all, as when mpi4py sends an object's size and then its bytes.
    calls = loop.calls
    others = loop.begun[~loop.in_body[calls.place] & (calls.does[calls.place] & (WRITES | EXCHANGES) > 0)]
    is_one_call = share <= WORK_IN_LONG_BURSTS and np.median(sizes) <= MOST_STAGES
    if 2 * np.isin(firsts[1:], others).sum() >= len(firsts) and not is_one_call:
        return
    size = int(np.bincount(sizes, sizes).argmax())
    if size > 1 and sizes[sizes == size].sum() >= 0.75 * len(loop):
        if share <= (WORK_IN_BURSTS if size <= MOST_FACES else WORK_IN_LONG_BURSTS):
            # Counting is steadier than timing, where a rank that lost its core seems to work.
            yield loop.grouped(slice(commonest(firsts % size)[0], None, size))
    elif 1 < np.median(sizes) <= LONGEST_BURST:
        low, high = np.quantile(sizes, [0.25, 0.75])
        most = WORK_IN_STEADY_SOLVES if high <= 2 * low else WORK_IN_SOLVES
        if share <= (most if may_solve and len(sizes) >= FEWEST_UNEXPLAINED else WORK_IN_BURSTS):
            yield loop.grouped(firsts)


def _is_one_call(loop: Loop) -> bool:
    """With next to no work. Then its rounds are no steps, however seldom work comes between them."""
    return bool(loop.in_body.sum() == 1 and 2 * np.median(loop.work_ns) < np.median(loop.lengths_ns))


def _with_other_branch(loop: Loop) -> Loop:
    """Some steps may make another exchange in place of the marked one, as to rebuild neighbour lists."""
    calls = loop.calls
    if not calls.does[loop.marked_place] & EXCHANGES:
        return loop
    for place, counts in loop.per_round.items():
        usual, share = commonest(counts)
        doubled = np.count_nonzero(counts == 2 * usual)
        if not (usual and doubled and share + doubled / len(loop) >= 0.99 and share >= 0.5):
            continue
        others = (abs(loop.visits - doubled) <= 2) & loop.phase & ~loop.in_body
        in_doubled = np.hstack((False, counts == 2 * usual))[loop.begun] & others[calls.place]
        does = np.bitwise_or.reduce(calls.does[calls.place[in_doubled]])
        if does & EXCHANGES == EXCHANGES and calls.counts[place] % usual == 0:
            return Loop(calls, calls.calls_of(place)[::usual], loop.phase, loop.holds_solver)
    return loop


def _without_trial_steps(loop: Loop) -> Loop:
    """Without stacks, set-up and output may make the step's calls once. A lone barrier sets them apart."""
    calls = loop.calls
    is_lone_barrier = (calls.does & BARRIER > 0) & (calls.counts == 1)
    begun = loop.begun[calls.first_call[is_lone_barrier]]
    first, end = int(1 in begun), len(loop) - (len(loop) - 1 in begun)
    return loop.grouped(slice(first, end)) if end - first >= FEWEST_ROUNDS else loop


def nest(loop: Loop) -> list[Loop]:
    """From this loop outwards, up to the step."""
    loops, tried = [], set()
    # Another branch splits rounds, which may then be grouped as they were.
    while len(loop) not in tried:
        tried.add(len(loop))
        loops.append(loop := _with_other_branch(loop))
        proposed = [*_by_other_places(loop), *_by_pattern(loop), *_by_odd_rounds(loop)]
        outer = [found for found in proposed if FEWEST_ROUNDS <= len(found) < len(loop)]
        # Timing decides only what structure leaves open, or where structure would pass over a whole level.
        if not outer or max(map(len, outer)) * MOST_FACES < len(loop):
            fewest = max([FEWEST_ROUNDS, *(2 * len(found) for found in outer)])
            bursts = [*_by_bursts(loop, len(loop) // LONGEST_BURST)]
            if not bursts and len(loop) > FEWEST_ROUNDS * LONGEST_BURST and _is_one_call(loop):
                bursts = [*_by_bursts(loop, 0)]
            outer += [found for found in bursts if len(found) >= fewest]
        if not outer:
            break
        loop = max(outer, key=len)
    if not loop.calls.has_stacks:
        loops[-1] = _without_trial_steps(loops[-1])
    return loops
