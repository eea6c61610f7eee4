"""Where each round of a loop begins and ends in time."""

from dataclasses import dataclass

import numpy as np

from overlaptrace.analysis.loops.loop import Loop
from overlaptrace.analysis.loops.thresholds import ROOM


@dataclass(frozen=True)
class Extents:
    """The steps' calls. The work between two steps' calls is still to be given to one of them."""

    firsts: np.ndarray  # for each step: its first call
    first_ns: np.ndarray  # the start of that
    last_ns: np.ndarray  # the end of its last
    earliest_ns: np.ndarray  # the end of the call or pause before `first_ns`
    latest_ns: np.ndarray  # the start of the call or pause after `last_ns`
    passed_ns: np.ndarray  # how much of the work between steps an occasional last call came after
    first_place: int  # the same on ranks that run the same loop

    @property
    def usual_gap_ns(self) -> float:
        gaps = self.passed_ns[:-1] + (self.first_ns - self.earliest_ns)[1:]
        return float(np.median(gaps)) if len(gaps) else 0.0

    @property
    def leading_share(self) -> float:
        """How much of that work comes before a step's calls.

        Work that leads must also be there before the first step, and work that trails after the last.
        """
        gap = max(self.usual_gap_ns, 1)
        before = (self.first_ns[0] - self.earliest_ns[0]) / gap
        after = (self.passed_ns[-1] + self.latest_ns[-1] - self.last_ns[-1]) / gap
        if min(before, after) >= ROOM:
            return float(abs(np.log(before)) < abs(np.log(after)))
        if max(before, after) >= ROOM:
            return float(before >= ROOM)
        return float(before / (before + after)) if before + after else 1.0

    def edges(self, leading_share: float) -> tuple[np.ndarray, np.ndarray]:
        """The steps' starts and ends. They meet, but where a pause lies between them."""
        gap = self.usual_gap_ns
        lead, trail = self.first_ns - self.earliest_ns, self.latest_ns - self.last_ns
        meets = self.earliest_ns[1:] == self.last_ns[:-1]
        lead = np.where(
            np.hstack((False, meets)), lead * leading_share, np.minimum(lead, gap * leading_share)
        )
        start = self.first_ns - np.rint(lead).astype(np.int64)
        end = self.last_ns + np.rint(np.clip(gap * (1 - leading_share) - self.passed_ns, 0, trail)).astype(
            np.int64
        )
        end[:-1] = np.where(meets, start[1:], np.minimum(end[:-1], start[1:]))
        return start, end


def _outermost_calls(loop: Loop) -> tuple[int, int]:
    """The first step's first call and the last step's last, of the places that most steps have."""
    calls, marks = loop.calls, loop.marks
    if calls.has_stacks:
        first, last = calls.first_call[loop.in_body].min(), calls.last_call[loop.in_body].max()
        return min(first, marks[0]), max(last, marks[-1])
    # Set-up and output may call them too, so a step ends at any other place, and is no longer than the rest.
    longest = int(np.diff(marks).max())
    inside = (loop.visits > 1) & (calls.first_call < marks[-1]) & (calls.last_call > marks[0])
    before = loop.in_body[calls.place[max(marks[0] - longest + 1, 0) : marks[0]]]
    after = calls.place[marks[-1] : marks[-1] + longest]
    after = loop.in_body[after[: np.argmin(np.hstack((inside[after], False)))]]
    ahead, behind = np.argmin(np.hstack((before[::-1], False))), np.flatnonzero(after).max(initial=0)
    if before.all() and marks[0] >= longest:  # the start is lost in set-up, so the end must tell
        ahead = np.clip(int(np.median(np.diff(marks))) - behind - 1, 0, ahead)
    return marks[0] - ahead, marks[-1] + behind


def _first_calls(loop: Loop, first: int, last: int) -> np.ndarray:
    """Of each step, given the first step's first and the last step's last."""
    calls, marks = loop.calls, loop.marks
    if first == marks[0]:
        return marks
    heads, tails = calls.calls_of(calls.place[first]), calls.calls_of(calls.place[last])
    if np.searchsorted(tails, first) == np.searchsorted(tails, marks[0]):
        # A step begins where the first place follows the last, or else straight after the last.
        after = np.maximum(tails[np.maximum(np.searchsorted(tails, marks[1:]) - 1, 0)], marks[:-1]) + 1
        head = np.hstack((heads, len(calls)))[np.searchsorted(heads, after)]
        head = np.where(head <= marks[1:], head, after)
    else:
        ahead = np.searchsorted(heads, marks[0]) - np.searchsorted(heads, first)
        head = heads[np.maximum(np.searchsorted(heads, marks[1:]) - ahead, 0)]
    return np.hstack((first, np.clip(head, marks[:-1] + 1, marks[1:])))


def _with_occasional(loop: Loop, firsts: np.ndarray, last: int) -> tuple[np.ndarray, int]:
    """An occasional task ends its step, unless it comes before the first step and not after the last."""
    calls = loop.calls
    occasional = ~loop.in_body & (calls.first_call < last) & (calls.last_call > firsts[0]) & (loop.visits > 1)
    following = occasional[calls.place[last + 1 :]]
    last += int(np.argmin(np.hstack((following, False))))
    leads = occasional & (calls.first_call < firsts[0]) & (calls.last_call < firsts[-1])
    if leads.any() and firsts[0] and leads[calls.place[firsts[0] - 1]] and calls.has_stacks:
        others = np.hstack((-1, np.flatnonzero(~leads[calls.place])))
        firsts = others[np.searchsorted(others, firsts) - 1] + 1
    return firsts, last


def extents(loop: Loop) -> Extents:
    calls = loop.calls
    first, last = _outermost_calls(loop)
    firsts, last = _with_occasional(loop, _first_calls(loop, first, last), last)
    lasts = np.hstack((firsts[1:] - 1, last))
    usual = np.flatnonzero(loop.in_body[calls.place[: last + 1]])
    usual_lasts = usual[np.searchsorted(usual, lasts, "right") - 1]
    first_ns = calls.start_ns[firsts]
    earliest = np.where(firsts > 0, calls.settled_ns[firsts - 1], calls.span_ns[0])
    latest = np.where(lasts + 1 < len(calls), calls.start_ns.take(lasts + 1, mode="clip"), calls.span_ns[1])
    # Another thread's call may still be running when the next step begins.
    last_ns = np.minimum(calls.settled_ns[lasts], np.hstack((first_ns[1:], calls.settled_ns[last])))
    if len(calls.pauses.start):
        paused, resumed = calls.pauses.start, calls.pauses.end
        earliest = np.maximum(
            earliest, np.hstack((earliest[0], resumed))[np.searchsorted(resumed, first_ns, "right")]
        )
        latest = np.minimum(latest, np.hstack((paused, latest[-1]))[np.searchsorted(paused, last_ns)])
    return Extents(
        firsts,
        first_ns,
        last_ns,
        np.minimum(earliest, first_ns),
        np.maximum(latest, last_ns),
        calls.worked_ns[lasts] - calls.worked_ns[usual_lasts],
        int(calls.key[calls.place[first]]),
    )
