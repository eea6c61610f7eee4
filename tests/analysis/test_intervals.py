"""Interval sets, against the same operations on arrays of booleans."""

import numpy as np
import pytest

from overlaptrace.arrays.intervals import Claims, Intervals, clusters

LENGTH = 60


def random_ranges(random):
    start = random.integers(0, LENGTH - 10, random.integers(0, 8))
    return start, start + random.integers(-1, 10, len(start))


def mask(start, end):
    points = np.arange(LENGTH)[:, None]
    return ((points >= start) & (points < end)).any(axis=1)


@pytest.mark.parametrize("seed", range(40))
def test_set_operations_match_boolean_masks(seed):
    random = np.random.default_rng(seed)
    first, second = random_ranges(random), random_ranges(random)
    a, b, in_a, in_b = Intervals.union(*first), Intervals.union(*second), mask(*first), mask(*second)
    for result, expected in ((a, in_a), (a | b, in_a | in_b), (a & b, in_a & in_b), (a - b, in_a & ~in_b)):
        assert (mask(result.start, result.end) == expected).all()
        assert result.total == expected.sum()
        assert (result.end > result.start).all()
    assert a.within(*second).tolist() == [in_a[s : max(e, 0)].sum() for s, e in zip(*second, strict=True)]


@pytest.mark.parametrize("seed", range(40))
def test_claims_share_each_instant_by_weight(seed):
    random = np.random.default_rng(seed)
    (start, end), time = random_ranges(random), random_ranges(random)
    weight, after = random.integers(1, 9, len(start)), random.integers(0, LENGTH, len(start))
    claims = Claims(len(start), np.arange(len(start)), start, end, weight)
    points = np.arange(LENGTH)[:, None]
    held = ((points >= start) & (points < end)) * weight
    shares = held / np.maximum(held.sum(axis=1, keepdims=True), 1) * mask(*time)[:, None]
    assert claims.share(Intervals.union(*time)) == pytest.approx(shares.sum(axis=0))
    wanted = random.random(len(start)) < 0.7
    assert claims.share_after(Intervals.union(*time), after, wanted) == pytest.approx(
        (shares * (points >= after)).sum(axis=0) * wanted
    )


@pytest.mark.parametrize("seed", range(20))
def test_results_are_the_same_anywhere_on_the_axis_and_beside_any_other_rank(seed):
    random = np.random.default_rng(seed)
    own, other, time = (np.array(random_ranges(random)) * 1_000_003 for _ in range(3))
    weights = [random.integers(1, 1 << 30, ranges.shape[1]) for ranges in (own, other)]
    after = random.integers(0, LENGTH * 1_000_003, own.shape[1])

    def results(shift, beside):
        start, end = np.hstack([own + shift, other[:, :beside]])
        claims = Claims(len(start), np.arange(len(start)), start, end, np.concatenate(weights)[: len(start)])
        both = Intervals.union(*np.hstack([time + shift, other[:, :beside]]))
        instants = np.r_[after + shift, start[len(after) :]]
        shares = claims.share(both), claims.share_after(both, instants, np.ones(len(start), bool))
        found = [*shares, both.within(start, end), both.end_of_bulk(start, end, 0.9) - shift]
        return [values[: len(after)].tolist() for values in found]

    # Floats do not hold the times of the second place.
    for shift in (10**12 + 1, 2**60 + 1):
        assert results(shift, other.shape[1]) == results(0, 0)


def test_clusters_chain_through_overlaps_but_not_through_touching():
    assert clusters(np.array([0, 2, 3, 10, 12]), np.array([9, 3, 10, 12, 13])).tolist() == [0, 0, 0, 1, 2]
