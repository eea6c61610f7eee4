"""One number of steps for the whole job, from what each rank found."""

from collections import Counter
from typing import NamedTuple

from overlaptrace.analysis.loops.thresholds import NEARLY


class Vote(NamedTuple):
    counts: tuple[int, ...]  # the rounds of each of a rank's loops, from the innermost to its step
    is_partial: bool  # its recording was paused, or ended before its run did

    def allows(self, count: int) -> bool:
        """A rank may make several rounds for each step, as a manager does for its workers."""
        if self.is_partial and self.counts[-1] <= count + 1:
            return True
        return any(own % count == 0 for own in self.counts)


def agreed_count(votes: Counter[Vote]) -> int:
    """0 if the ranks have no loop in common, as in a farm of independent tasks."""
    wanted: Counter[int] = Counter()
    whole = any(not vote.is_partial for vote in votes)
    for vote, ranks in votes.items():
        wanted.update(dict.fromkeys(vote.counts, 0))
        wanted[vote.counts[-1]] += ranks * (not vote.is_partial or not whole)
    # Where all are partial, the one that saw most steps knows most. Otherwise the outer loop wins a tie.
    choices = sorted(
        wanted, key=lambda count: (-wanted[count], count if whole or not wanted[count] else -count)
    )
    for count in choices[:64]:
        if 2 * sum(ranks for vote, ranks in votes.items() if vote.allows(count)) > votes.total():
            return count
    for count in choices[:64]:
        near = (
            ranks for vote, ranks in votes.items() if abs(vote.counts[-1] - count) <= max(1, NEARLY * count)
        )
        if wanted[count] and 2 * sum(near) > votes.total():
            return count
    return 0
