"""An executor whose tasks run in forked processes.

ProcessPoolExecutor's workers share one pipe each way, and it waits for ever on the half of a message that a
killed one leaves there. Here each has a pipe of its own, which ends with it.
"""

import ctypes
import gc
import multiprocessing
import os
import pickle
import signal
import traceback
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from queue import SimpleQueue
from typing import Any

from overlaptrace.workers.machine import release_memory

PR_SET_PDEATHSIG = 1
# Within a phase, the next task comes far sooner than this.
IDLE_SECONDS = 0.1


def _serve(parent: int, pipe: Connection) -> None:
    """The parent takes an interrupt for all, and no worker outlives it, however it ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    while os.getppid() == parent:
        if not pipe.poll(IDLE_SECONDS):
            release_memory()
        try:
            # Unlike the protocol of `send`, this one makes no second copy of an array.
            pipe.send_bytes(pickle.dumps((pipe.recv()(), None), protocol=5))
        except Exception as error:
            error.add_note(traceback.format_exc())
            pipe.send((None, error))


class ForkedPool(ThreadPoolExecutor):
    """A thread hands each task to an idle process. They are forked for the first task."""

    def __init__(self, count: int) -> None:
        super().__init__(count)
        self._count, self._processes = count, list[BaseProcess]()
        self._idle = SimpleQueue[Connection]()

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        while len(self._processes) < self._count:
            gc.freeze()  # or each process would copy the pages of all objects as it looks for garbage
            context = multiprocessing.get_context("fork")
            ours, theirs = context.Pipe()
            with theirs:
                process = context.Process(target=_serve, args=(os.getpid(), theirs), daemon=True)
                process.start()
            self._processes.append(process)
            self._idle.put(ours)
        return super().submit(self._hand_over, partial(fn, *args, **kwargs))

    def _hand_over(self, task: Callable[[], Any]) -> Any:
        pipe = self._idle.get()
        try:
            pipe.send(task)
            result, error = pipe.recv()
        except (EOFError, OSError) as cause:
            raise BrokenExecutor from cause
        finally:
            self._idle.put(pipe)
        if error:
            raise error
        return result

    def __exit__(self, *_: object) -> None:
        """What is still under way is no longer wanted."""
        for process in self._processes:
            process.kill()
        self.shutdown(cancel_futures=True)
        for process in self._processes:
            process.join()
        gc.unfreeze()
