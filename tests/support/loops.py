"""Traces of programs written as Python loops, for tests of structure. Times are microseconds.

def program(p):
    for _ in range(10):
        with p.step():  # notes the true step, and marks nothing in the trace
            p.work(1000)
            p.call("Allreduce")

The Python call stack becomes the call's stack. No message is matched, so ranks do not wait for each other.
"""

import contextlib
import sys

import numpy as np

from overlaptrace.trace import NONE, Frame, Trace, table

_ROLES = {"Irecv": "post", "Isend": "post", "Waitall": "wait", "Test": "test", "File_write": "io"}


class Program:
    def __init__(self, rank, size):
        self.rank, self.size, self.now, self.thread = rank, size, 0, 0
        self.calls, self.regions, self.pauses, self.true_steps = [], [], [], []
        self._paused = False

    def work(self, took):
        self.now += round(took * 1000)

    def call(self, function, peer=NONE, size=8, took=5, empty=False):
        stack, frame = [], sys._getframe(1)
        while frame.f_code is not run.__code__:
            name, line = frame.f_code.co_name, frame.f_lineno
            stack.append(Frame(f"app.c:{line}", "app.c", line, name, "app"))
            frame = frame.f_back
        began = self.now
        self.work(took)
        if not self._paused:
            self.calls.append((self.thread, began, self.now, function, tuple(stack), peer, size, empty))

    @contextlib.contextmanager
    def step(self):
        began = self.now
        yield
        if not self._paused:
            self.true_steps.append((began, self.now))

    @contextlib.contextmanager
    def region(self, name):
        began = self.now
        yield
        self.regions.append((name, began, self.now))

    @contextlib.contextmanager
    def paused(self):
        began, self._paused = self.now, True
        yield
        self._paused = False
        self.pauses.append((began, self.now))


def run(program, size=1):
    ranks = [Program(rank, size) for rank in range(size)]
    for rank in ranks:
        program(rank)
    return ranks


def _table(name, columns, rows):
    return table(name, **{column: [row[at] for row in rows] for at, column in enumerate(columns.split())})


def trace_of(ranks, stacks=True, ended="finalized"):
    """Without `stacks`, a site is only the innermost frame."""
    sites, lanes, calls, posts = {}, {}, [], []
    for p in ranks:
        for thread, began, end, function, stack, peer, size, empty in sorted(p.calls):
            site = sites.setdefault(stack if stacks else stack[:1], len(sites))
            lane, role = lanes.setdefault((p.rank, thread), len(lanes)), _ROLES.get(function, "blocking")
            if role in ("post", "blocking"):
                posts.append((p.rank, len(calls), peer, size))
            calls.append((p.rank, lane, f"MPI_{function}", role, site, began, end, empty))
    column = np.fromiter((stack if stacks else () for stack in sites), object, len(sites))
    return Trace(
        ranks=_table("ranks", "rank end_ns ended", [(p.rank, p.now, ended) for p in ranks]),
        lanes=_table("lanes", "rank main", [(rank, thread == 0) for rank, thread in lanes]),
        sites=table("sites", label=[stack[0].label for stack in sites], stack=column),
        calls=_table("calls", "rank lane function role site start_ns end_ns empty", calls),
        operations=_table("operations", "rank post_call peer bytes", posts),
        regions=_table(
            "regions", "rank name start_ns end_ns", [(p.rank, *r) for p in ranks for r in p.regions]
        ),
        pauses=_table("pauses", "rank start_ns end_ns", [(p.rank, *r) for p in ranks for r in p.pauses]),
    )
