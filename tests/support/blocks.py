"""Checks that a report is the same, bit for bit, however its ranks are shared out."""

import json
from unittest import mock

from overlaptrace import load, spread
from overlaptrace.analysis import analyse
from overlaptrace.read.jobs import find_launch
from overlaptrace.render.report_json import report
from overlaptrace.team import scratch
from overlaptrace.team.processes import run_forked


def text_of(summary):
    return json.dumps(report(summary), indent=1)


def in_blocks(folder, blocks, processes=1, parks=False):
    """`blocks` are ranges of ranks. Processes beyond their number get none."""
    busy = min(processes, len(blocks))
    firsts = [len(blocks) * process // busy for process in range(busy + 1)]
    planned = spread.Plan(find_launch(folder), blocks, firsts, [parks] * busy)
    with mock.patch.object(scratch, "SMALLEST_PARKED_BYTES", 1):
        return run_forked(processes, lambda forked: spread.carry_out(planned, folder, forked))


def finest_blocks(folder):
    return spread.plan(folder, find_launch(folder), 1, block_bytes=1).blocks


def assert_same_in_blocks(folder, blocks=None, **options):
    """Returns the whole trace's analysis."""
    whole = analyse(load(folder))
    shared = in_blocks(folder, blocks or finest_blocks(folder), **options)
    assert text_of(shared) == text_of(whole)
    assert shared.findings == whole.findings  # their worst instances too
    return whole
