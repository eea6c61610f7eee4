"""Finds the kernels that ran one collective on different ranks.

Their order says nothing: a profile may begin at any step, and lose kernels. But a collective's kernels end
together, however far apart they began. So their ends first tie the clocks, and then tell them apart.
"""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from overlaptrace.arrays.columns import Columns, concatenate
from overlaptrace.read.device_tables import communicates, look_up
from overlaptrace.read.kernel_names import function_name
from overlaptrace.trace import NONE

# A collective's kernels end within this time of each other, and this share of the shorter one.
TOGETHER_NS, TOGETHER_SHARE = 50_000, 0.05
# Profilers round their times, and convert them from the processor's counter.
CLOCK_SLACK_NS = 2000
# With no sequence numbers, clocks are looked for this far apart, and this many kernels to either side.
MOST_OFFSET_NS, MOST_NEIGHBOURS = 2 * 10**9, 128
# An offset is judged by this many kernels. It needs so many that end together, and this share of them.
SAMPLE, FEWEST_TOGETHER, LEAST_TOGETHER = 64, 3, 0.4
# Their ends must be this many times likelier than by chance, given all the offsets that were tried.
LEAST_ODDS = 20
MOST_CANDIDATES = 256
# Two sets of ranks are compared by at most this many pairs, and a pair by this many streams.
MOST_TRIES, MOST_STREAMS = 8, 4
# Offsets whose scores lie within this share are as good as each other, as when all steps are alike.
AS_GOOD = 0.9
# Another stream's offset casts doubt on the best from this share of its score.
RIVAL = 2 / 3
# Their ranks need not end together.
_ROOTED = ("broadcast", "reduce", "gather", "scatter")
_PAIR = ("sender", "receiver", "sent_ns", "received_ns")


def collective_kernels(work: pd.DataFrame, facts: pd.DataFrame) -> pd.DataFrame:
    """Those rows of RAW work, with their COLLECTIVES. Only kernels of one `channel` can match.

    A channel `is_closed` if all of its ranks take part in each of its collectives.
    """
    keys = ["rank", "device", "stream", "start_ns"]
    kernels = work.loc[(work["kind"] == "kernel") & communicates(work), [*keys, "end_ns", "name"]]
    row = look_up(kernels, facts.assign(row=np.arange(len(facts))), keys, "row")
    operation, group = (np.hstack((facts[name].to_numpy(object), ""))[row] for name in ("operation", "group"))
    peer, sequence, step = (
        np.hstack((facts[name].to_numpy(np.int64), NONE))[row] for name in ("peer", "sequence", "step")
    )
    code, names = pd.factorize(kernels["name"])
    functions = np.array([*map(function_name, names)], object)[code]
    rank, is_send = kernels["rank"].to_numpy(), operation == "send"
    # A batch may be made of sends and receives, for any of its group's ranks.
    is_pairwise = np.isin(operation, ("send", "recv")) | (
        np.isin(operation, ("", "coalesced")) & np.array(["SendRecv" in name for name in names], bool)[code]
    )
    ends = [
        np.where(is_pairwise & (peer != NONE), np.where(own, rank, peer), NONE) for own in (is_send, ~is_send)
    ]
    what = np.where(group == "", functions, np.where(is_pairwise, "send or recv", operation))
    is_closed = (group != "") & (~is_pairwise | (peer != NONE))
    kernels = kernels.assign(
        operation=np.where(operation != "", operation, functions),
        channel=kernels.groupby([group, what, *ends]).ngroup() if len(kernels) else 0,
        is_closed=is_closed,
        # Sends and receives are counted by each rank for itself.
        sequence=np.where(is_closed & ~is_pairwise & ~np.isin(operation, _ROOTED), sequence, NONE),
        step=step,
        took_ns=kernels["end_ns"] - kernels["start_ns"],
        can_match=kernels.groupby("rank")["device"].transform("nunique") == 1,
    )
    return kernels.sort_values("end_ns", kind="stable")


def _tolerance_ns(took_ns: np.ndarray) -> np.ndarray:
    return TOGETHER_NS + TOGETHER_SHARE * took_ns


def _rates(kernels: pd.DataFrame) -> np.ndarray:
    """For each: how often those of its channel and stream come, or NaN for the only one."""
    ends = kernels.groupby(["channel", "stream"])["end_ns"]
    span = ends.transform("max") - ends.transform("min")
    return ((ends.transform("size") - 1) / span.where(span > 0)).to_numpy()


class _Fit(NamedTuple):
    offset_ns: int
    # Positions of the kernels that then end together, on the two ranks.
    own: np.ndarray
    others: np.ndarray
    score: float = math.inf  # if there is doubt that the ranks share a group, or a clock


class _Ends:
    """The kernels of two ranks, each in order of channel and end, with the channels laid end to end."""

    def __init__(self, own: pd.DataFrame, others: pd.DataFrame) -> None:
        shared = np.intersect1d(own["channel"], others["channel"])
        self.own, self.others = (
            rows[rows["channel"].isin(shared)].sort_values("channel", kind="stable") for rows in (own, others)
        )
        span = float(max(own["end_ns"].max(), others["end_ns"].max()) + 4 * MOST_OFFSET_NS)
        self._time, self._other_time = (
            np.searchsorted(shared, rows["channel"]) * span + rows["end_ns"].to_numpy()
            for rows in (self.own, self.others)
        )

    def _both(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self.own[name].to_numpy(), self.others[name].to_numpy()

    def _nearest(self, rows: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each offset and row: the other rank's kernel, how far off its end is, and whether they meet."""
        wanted, times = self._time[rows] + offsets[:, None], self._other_time
        after = np.searchsorted(times, wanted).clip(max=len(times) - 1)
        before = (after - 1).clip(0)
        other = np.where(abs(times[before] - wanted) < abs(times[after] - wanted), before, after)
        took, other_took = self._both("took_ns")
        miss, shorter = abs(times[other] - wanted), np.minimum(took[rows], other_took[other])
        return other, miss, miss <= np.minimum(_tolerance_ns(shorter), shorter)

    def by_sequence(self) -> _Fit | None:
        own, others = (
            rows[["channel", "sequence"]].assign(at=np.arange(len(rows)))[rows["sequence"] != NONE]
            for rows in (self.own, self.others)
        )
        keys = ["channel", "sequence"]
        pairs = own.drop_duplicates(keys, keep=False).merge(others.drop_duplicates(keys, keep=False), on=keys)
        return _Fit(0, pairs["at_x"].to_numpy(), pairs["at_y"].to_numpy()) if len(pairs) else None

    def _candidates(self, rows: np.ndarray) -> np.ndarray:
        """No offset, and those that most of the differences between ends lie near."""
        near = np.searchsorted(self._other_time, self._time[rows])[:, None]
        near = near + np.arange(-MOST_NEIGHBOURS, MOST_NEIGHBOURS)
        apart = self._other_time.take(near, mode="clip") - self._time[rows, None]
        apart = np.sort(apart[(near >= 0) & (near < len(self._other_time)) & (abs(apart) <= MOST_OFFSET_NS)])
        width = _tolerance_ns(np.median(self.own["took_ns"]))
        first, last = (np.searchsorted(apart, apart + side * width) for side in (-1, 1))
        order = np.lexsort((abs(apart), first - last))
        order = order[np.sort(np.unique(apart[order] // width, return_index=True)[1])][:MOST_CANDIDATES]
        return np.r_[0, apart[(first + last)[order] // 2]]

    def by_consensus(self, rows: np.ndarray) -> _Fit | None:
        """The offset at which most of these kernels end with one of the other rank's, and most exactly."""
        if not len(rows):
            return None
        (end, other_end), (step, other_step) = self._both("end_ns"), self._both("step")
        sample = rows[np.random.default_rng(0).permutation(len(rows))[:SAMPLE]]
        offsets = self._candidates(sample)
        other, miss, meets = self._nearest(sample, offsets)
        moved = end[sample] + offsets[:, None]
        in_both = (meets | ((moved >= other_end.min()) & (moved <= other_end.max()))).sum(axis=1)
        count = meets.sum(axis=1)
        took = self.own["took_ns"].to_numpy()[sample]
        of_channel = self.others.groupby("channel")["end_ns"]
        spacing = self.own["channel"].map((of_channel.max() - of_channel.min()) / of_channel.size())
        odds = np.maximum(spacing.to_numpy()[sample], took) / (2 * math.e * (miss + CLOCK_SLACK_NS))
        log_odds = (np.log(np.maximum(odds, 1)) * meets).sum(axis=1)
        # Any offset but none was chosen to make one of them fit, and out of many.
        log_odds[1:] = log_odds[1:] * (1 - 1 / np.maximum(count[1:], 1)) - math.log(len(offsets))
        log_odds -= [math.log(math.comb(*own)) for own in zip(in_both.tolist(), count.tolist(), strict=True)]
        is_sure = (log_odds > math.log(LEAST_ODDS)) & (count >= LEAST_TOGETHER * in_both)
        is_sure[1:] &= count[1:] >= FEWEST_TOGETHER
        if not is_sure.any():
            return None
        # A rare collective can keep its distance from every n-th of a frequent one.
        rate, other_rate = (_rates(own) for own in (self.own, self.others))
        alike = np.fmin(rate[sample] / other_rate[other], 1)
        exactness = np.log2(2 + took / (miss + CLOCK_SLACK_NS))
        score = (exactness * alike * meets).sum(axis=1) / np.maximum(in_both, 1)
        # A few at the edge of two profiles can agree by chance.
        score *= is_sure & ((offsets == 0) | (3 * count >= count[is_sure].max()))
        other_steps = 2 * (meets & (step[sample] != other_step[other])).sum(axis=1) > count
        is_good = (score >= AS_GOOD * score.max()) & is_sure
        best = np.lexsort((abs(offsets), -count, other_steps, offsets != 0, ~is_good))[0]
        other, _, meets = self._nearest(rows, offsets[best : best + 1])
        is_plain = self.own["is_closed"].iat[rows[0]] or abs(offsets[best]) <= TOGETHER_NS
        return _Fit(
            int(offsets[best]), rows[meets[0]], other[0][meets[0]], math.inf if is_plain else score[best]
        )

    def fit(self) -> _Fit | None:
        if found := self.by_sequence():
            return found
        is_closed = self.own["is_closed"].to_numpy()
        if found := self.by_consensus(np.flatnonzero(is_closed)):
            return found
        # A group has a stream of its own. Two groups that keep in step look like one whose clocks differ, so
        # unless some stream shows that the clocks agree, all that fit well must give one offset.
        stream = self.own["stream"].where(~is_closed)
        busiest = stream.value_counts().index[:MOST_STREAMS]
        fits = [fit for own in busiest if (fit := self.by_consensus(np.flatnonzero(stream == own)))]
        best = max(fits, key=lambda fit: fit.score, default=None)
        if best is None or best.score == math.inf:
            return best
        apart_ns = np.ptp([fit.offset_ns for fit in fits if fit.score >= RIVAL * best.score])
        return best if apart_ns <= _tolerance_ns(self.own["took_ns"].to_numpy().max()) else None

    def bounds(self, fit: _Fit) -> Columns:
        """As pairs of causality.py: the better half of these kernels end together, within their scatter."""
        end, other_end = (
            ends[rows] for ends, rows in zip(self._both("end_ns"), (fit.own, fit.others), strict=True)
        )
        apart = (other_end - end).astype(float)
        if (third := len(end) // 3) >= FEWEST_TOGETHER:
            first, last = np.argsort(end)[:third], np.argsort(end)[-third:]
            rise, run = (np.median(values[last]) - np.median(values[first]) for values in (apart, end))
            apart -= rise / max(run, 1) * end
        miss = abs(apart - np.median(apart))
        is_near, slack_ns = miss <= np.median(miss), int(np.median(miss)) + CLOCK_SLACK_NS
        end, other_end = end[is_near], other_end[is_near]
        ranks = np.repeat([self.own["rank"].iat[0], self.others["rank"].iat[0]], len(end))
        values = (ranks, ranks[::-1], np.r_[end, other_end] - slack_ns, np.r_[other_end, end])
        return dict(zip(_PAIR, values, strict=True))


def _likely_partners(kernels: pd.DataFrame) -> Iterator[tuple[int, int]]:
    """Those known to share a group come first. Unknown groups are usually ranks in a row, or at a stride."""
    members = kernels[["is_closed", "channel", "rank"]].drop_duplicates().sort_values("rank")
    for (is_closed, _), own in reversed(list(members.groupby(["is_closed", "channel"])["rank"])):
        ranks = own.tolist()
        if is_closed:
            yield from ((ranks[0], rank) for rank in ranks[1:])
        for stride in (1 << power for power in range(len(ranks).bit_length())):
            yield from zip(ranks, ranks[stride:], strict=False)


def clock_bounds(kernels: pd.DataFrame, clock: np.ndarray) -> tuple[Columns, np.ndarray]:
    """Pairs for alignment.py, and for each rank a number that it shares with those whose clocks they tie."""
    kernels, tied = kernels[kernels["can_match"]], clock.copy()
    parts, rows = [dict.fromkeys(_PAIR, np.zeros(0, np.int64))], kernels.groupby("rank").indices
    doubtful, tries = [], Counter[tuple[int, int]]()

    def tie(one: int, other: int, bounds: Columns) -> None:
        if tied[one] != tied[other]:
            parts.append(bounds)
            tied[tied == tied[other]] = tied[one]

    for one, other in dict.fromkeys(_likely_partners(kernels)):
        tries[sets := (tied[one], tied[other])] += 1
        if tied[one] == tied[other] or tries[sets] > MOST_TRIES:
            continue
        ends = _Ends(kernels.iloc[rows[one]], kernels.iloc[rows[other]])
        if (fit := ends.fit()) and fit.score == math.inf:
            tie(one, other, ends.bounds(fit))
        elif fit:
            doubtful.append((fit.score, one, other, ends.bounds(fit)))
    for _, one, other, bounds in sorted(doubtful, key=lambda own: -own[0]):
        tie(one, other, bounds)
    return concatenate(parts), tied


def _ending_together(kernels: pd.DataFrame, series: np.ndarray) -> np.ndarray:
    """Numbers the runs of kernels, in order of series and end, that ran at one time on different ranks."""
    numbers, number, ranks = [], NONE, set[int]()
    last_series, first_end, last_end, shortest = NONE, 0, 0, 0
    columns = (kernels[name].tolist() for name in ("rank", "start_ns", "end_ns", "is_closed"))
    for own_series, rank, start, end, is_closed in zip(series.tolist(), *columns, strict=True):
        shortest = min(shortest, end - start)
        is_near = is_closed or end - last_end <= TOGETHER_NS + TOGETHER_SHARE * shortest
        if own_series != last_series or rank in ranks or start >= first_end or not is_near:
            number, ranks, first_end, shortest = number + 1, set(), end, end - start
        last_series, last_end = own_series, end
        ranks.add(rank)
        numbers.append(number)
    return np.array(numbers, np.int64)


def matched_kernels(kernels: pd.DataFrame, tied: np.ndarray) -> pd.Series:
    """The number of each matched kernel's collective. The kernels are on one clock by now."""
    kernels = kernels[kernels["can_match"]]
    if kernels["rank"].nunique() < 2:
        return pd.Series(dtype=np.int64)
    series = kernels.groupby([tied[kernels["rank"]], "channel", "sequence"]).ngroup().to_numpy()
    order = np.lexsort((kernels["end_ns"], series))
    kernels = kernels.iloc[order]
    number = pd.Series(_ending_together(kernels, series[order]), kernels.index)
    size = number.groupby(number).transform("size")
    # Where a rank's kernel is lost, that rank may have been the last.
    usual = size.groupby([kernels[name] for name in ("channel", "rank", "stream")]).transform("median")
    expected = kernels.groupby("channel")["rank"].transform("nunique").where(kernels["is_closed"], usual)
    return number[(size > 1) & (size >= expected).groupby(number).transform("all")]
