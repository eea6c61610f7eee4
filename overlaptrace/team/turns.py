"""Runs the blocks of a Team. A process takes its blocks in turn, each as far as its next meeting.

A block has a thread only to keep its place in the code: no two threads of a process ever run at once.
"""

import bisect
import threading
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic

from overlaptrace.errors import OverlaptraceError
from overlaptrace.team import Parcel, T, Team, U
from overlaptrace.team.processes import Processes
from overlaptrace.team.scratch import Scratch

STACK_BYTES = 1 << 20


@dataclass
class _Request:
    kind: str  # "combine", "exchange", "done" or "failed"
    value: Any = None


class _Stopped(BaseException):
    """Unwinds a block when another has failed."""


def _explained(error: Exception) -> OverlaptraceError:
    """In a form that can cross to the first process, which prints it."""
    if isinstance(error, OverlaptraceError):
        return error
    if isinstance(error, MemoryError):
        return OverlaptraceError(
            "the report ran out of memory. Raise the limit, or use more processes or nodes."
        )
    if isinstance(error, OSError):
        return OverlaptraceError(str(error))
    return OverlaptraceError(
        f"the report failed, which is a bug:\n{''.join(traceback.format_exception(error))}"
    )


class _Block(Team, Generic[T]):
    def __init__(self, index: int, size: int, work: Callable[[Team], T], parks: bool) -> None:
        self.index, self.size = index, size
        self.share, self.stage = 0.0, ""
        self.answer: Any = None
        self.result: T | None = None
        self.reduce: Callable[[list], Any] = list
        self._scratch = Scratch() if parks else None
        self._request = _Request("failed")
        self._resumed, self._paused = threading.Semaphore(0), threading.Semaphore(0)
        self._thread = threading.Thread(target=self._run, args=(work,), daemon=True)
        self._stopped, self._is_waiting = False, True

    def _run(self, work: Callable[[Team], T]) -> None:
        try:
            self._resumed.acquire()
            self.result = work(self)
            self._request = _Request("done")
        except _Stopped:
            pass
        except Exception as error:
            self._request = _Request("failed", _explained(error))
        finally:
            if self._scratch:
                self._scratch.close()
            self._paused.release()

    def _meet(self, kind: str, value: Any) -> Any:
        self._request = _Request(kind, value)
        self._paused.release()
        self._resumed.acquire()
        if self._stopped:
            raise _Stopped
        answer, self.answer = self.answer, None
        return answer

    def combine(self, value: Any, reduce: Callable[[list], U]) -> U:
        self.reduce = reduce
        return self._meet("combine", value)

    def exchange(self, parcels: dict[int, Parcel]) -> dict[int, Parcel]:
        return self._meet("exchange", parcels)

    def park(self, value: U) -> U:
        return self._scratch.park(value) if self._scratch else value

    def reached(self, share: float, stage: str) -> None:
        self.share, self.stage = share, stage

    def take_turn(self) -> _Request:
        if self._thread.ident is None:
            usual = threading.stack_size(STACK_BYTES)
            try:
                self._thread.start()
            except RuntimeError:  # there was no room for its stack
                return _Request("failed", _explained(MemoryError()))
            finally:
                threading.stack_size(usual)
        self._is_waiting = False  # and stays so if Ctrl-C comes now, when nothing should wait for it
        self._resumed.release()
        self._paused.acquire()
        self._is_waiting = True
        self.unload()
        request, self._request = self._request, _Request("failed")
        return request

    def unload(self) -> None:
        if self._scratch:
            self._scratch.unload()

    def stop(self) -> None:
        self._stopped = True
        self._resumed.release()
        if self._thread.ident is not None and self._is_waiting:
            self._thread.join()


def on_first(processes: Processes, work: Callable[[], T]) -> T:
    """Runs `work` on the first process, and gives all its result or its error."""
    try:
        outcome = _Request("done", None if processes.index else work())
    except Exception as error:
        outcome = _Request("failed", _explained(error))
    outcome = processes.broadcast(outcome)
    if outcome.kind == "failed":
        raise outcome.value
    return outcome.value


def _settle(told: list[list[_Request]], blocks: list[_Block]) -> _Request:
    requests = [request for of_process in told for request in of_process]
    for request in requests:
        if request.kind == "failed":
            raise request.value
    (kind,) = {request.kind for request in requests}  # unless the blocks have fallen out of step
    return _Request(
        kind, blocks[0].reduce([request.value for request in requests]) if kind == "combine" else None
    )


def _deliver(
    blocks: list[_Block], requests: list[_Request], firsts: Sequence[int], processes: Processes
) -> None:
    post: list[list[tuple[int, int, Parcel]]] = [[] for _ in range(processes.count)]
    for block, request in zip(blocks, requests, strict=True):
        block.answer = {}
        for target, parcel in request.value.items():
            post[bisect.bisect_right(firsts, target) - 1].append((block.index, target, parcel))
    for parcels in processes.all_to_all(post):
        for source, target, parcel in parcels:
            blocks[target - firsts[processes.index]].answer[source] = parcel


def run_blocks(
    work: Callable[[Team], T],
    firsts: Sequence[int],
    processes: Processes,
    parks: bool = False,
    on_progress: Callable[[float, str], None] | None = None,
) -> T | None:
    """Runs `work` for every block, and returns the first block's result on the first process.

    Process n has the blocks from firsts[n] to under firsts[n + 1], and the first has at least one. If any
    block fails, every process raises the same OverlaptraceError.
    """
    own = range(firsts[processes.index], firsts[processes.index + 1])
    blocks = [_Block(index, firsts[-1], work, parks) for index in own]
    done = 0.0
    try:
        while True:
            requests = []
            for block in blocks:
                done -= block.share
                requests.append(block.take_turn())
                done += block.share
                if requests[-1].kind == "failed":
                    break
                if on_progress:
                    on_progress(done / len(blocks), block.stage)
            told = processes.gather([_Request(r.kind) if r.kind == "exchange" else r for r in requests])
            settled = on_first(processes, partial(_settle, told, blocks))
            if settled.kind == "done":
                return None if processes.index else blocks[0].result
            if settled.kind == "exchange":
                _deliver(blocks, requests, firsts, processes)
            else:
                for block in blocks:
                    block.answer = settled.value
    finally:
        for block in blocks:
            block.stop()
