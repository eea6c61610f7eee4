"""Runs the tasks of a phase, on this process alone or with an executor's too.

The tasks depend on the trace alone and their results come back in order, so any number of workers gives
the same result.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass, replace
from typing import TypeVar

from overlaptrace.workers.machine import release_memory

Task = TypeVar("Task")
Result = TypeVar("Result")
# Takes the phase's name and the share of it that is done.
OnProgress = Callable[[str, float], None]


@dataclass(frozen=True)
class Workers:
    executor: Executor | None = None
    count: int = 1  # with this process, which takes a task whenever the others have enough
    on_progress: OnProgress | None = None
    memory_bytes: int | None = (
        None  # that they share, if they are on one machine and their number was left open
    )

    def within_memory(self, task_bytes: int) -> "Workers":
        if self.memory_bytes is None:
            return self
        return replace(self, count=max(min(self.count, self.memory_bytes // task_bytes), 1))

    def announce(self, phase: str, share: float = 0.0) -> None:
        if self.on_progress:
            self.on_progress(phase, share)

    def map(
        self, phase: str, function: Callable[[Task], Result], tasks: Iterable[Task], total: int
    ) -> Iterator[Result]:
        """Tasks are made only as they are needed, and few results wait at a time."""
        self.announce(phase)
        release_memory()  # of the last phase, which may have needed more
        for done, future in enumerate(self._in_order(function, tasks, total), 1):
            yield future.result()
            self.announce(phase, done / total)

    def _in_order(
        self, function: Callable[[Task], Result], tasks: Iterable[Task], total: int
    ) -> Iterator[Future[Result]]:
        waiting: deque[Future[Result]] = deque()
        for number, task in enumerate(tasks, 1):
            # The others have a task in hand while this one works, until too few are left for that.
            room = (self.count - 1) * (1 + (total - number >= self.count))
            if self.executor and number < total and sum(not future.done() for future in waiting) < room:
                waiting.append(self.executor.submit(function, task))
            else:
                waiting.append(Future())
                waiting[-1].set_result(function(task))
            while waiting and (waiting[0].done() or len(waiting) > 4 * self.count):
                yield waiting.popleft()
        yield from waiting


ALONE = Workers()
