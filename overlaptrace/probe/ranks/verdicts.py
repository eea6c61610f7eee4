"""From what the observer saw to the probe's answers. docs/probe.md defines each in words."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

WATCHED_WORDS = 16
# Below this size one fragment can be the whole message, and TCP timings do not repeat.
LARGE_BYTES = 256 * 1024


class Landing(NamedTuple):
    """A Test that changed the buffers: each message's landed words before and after, and its CPU time."""

    before: Sequence[int]
    after: Sequence[int]
    cpu_seconds: float


class Step(NamedTuple):
    start_seconds: float
    before_test: Sequence[int]  # landed words of each message
    landings: Sequence[Landing]
    tests: int
    longest_test_seconds: float
    longest_test_cpu_seconds: float
    testing_seconds: float  # from the first Test to the end of the last

    @property
    def share_before_test(self) -> float:
        return sum(self.before_test) / (WATCHED_WORDS * len(self.before_test))


def vote(answers: Iterable[bool | None]) -> bool | None:
    """The answer of two steps in three, or None."""
    cast = list(answers)
    return next((answer for answer in (True, False) if 3 * cast.count(answer) >= 2 * len(cast) > 0), None)


def carried_whole_messages(step: Step, alone: float) -> bool:
    """Did most of the messages each land inside a single Test?

    CPU time tells a copy from a descheduled Test, and from a quick read of what the kernel holds.
    """
    whole = sum(
        new - old == WATCHED_WORDS
        for landing in step.landings
        if landing.cpu_seconds >= alone / 4
        for old, new in zip(landing.before, landing.after, strict=True)
    )
    return 2 * whole > len(step.before_test)


def carried_much_of_collective(step: Step, alone: float) -> bool:
    """A collective's inner messages land in buffers of its own, so only the CPU time shows them."""
    return step.longest_test_cpu_seconds >= alone / 3


def moved_before_test(step: Step, alone: float, across_hosts: bool) -> bool:
    """Across hosts the data may wait in the kernel, arrived but unseen. The calls are then quick."""
    if step.share_before_test >= 0.5:
        return True
    return across_hosts and step.start_seconds + step.testing_seconds < alone / 3


def moved_together(step: Step) -> bool | None:
    """Were several messages part-way at once? None if the observer never saw the burst under way."""
    looks = [step.before_test, *(landing.after for landing in step.landings)]
    under_way = [look for look in looks if 0 < sum(look) < WATCHED_WORDS * len(look)]
    if not under_way:
        return None
    shared = sum(sum(0 < words < WATCHED_WORDS for words in look) > 1 for look in under_way)
    return 2 * shared > len(under_way)


def hidden(alone: float, work: float, both: float) -> float | None:
    """None unless the work outlasts the communication."""
    if work < alone:
        return None
    return min(max(1 - (both - work) / alone, 0.0), 1.0)
