"""Checks that a report is the same however its trace is cut into windows."""

import contextlib
import re
from unittest import mock

import pytest

from overlaptrace import load
from overlaptrace.analysis import analyse, open_run
from overlaptrace.analysis.selection import select
from overlaptrace.read import sizes
from overlaptrace.render.report_json import report
from overlaptrace.trace.selection import WHOLE_RUN


@contextlib.contextmanager
def small_windows(records, margin=1.0):
    """A small trace is then cut as a large one is."""
    with mock.patch.multiple(
        sizes, WINDOW_RECORDS=records, RANK_RECORDS=1, SMALLEST_BLOCK_RECORDS=1, MARGIN=margin
    ):
        yield


def leaves(value, path=""):
    """Each number or text in a report, by its path. The rows of a breakdown go by their names."""
    if isinstance(value, dict):
        members = value.items()
    elif isinstance(value, list):
        members = ((row.get("name", n) if isinstance(row, dict) else n, row) for n, row in enumerate(value))
    elif path.endswith("/evidence"):  # a typical time or size is that of a sample from each window
        return {path: re.sub(r"[\d.]+ [nµm]?s\b|about [\d.]+ (Ki|Mi)?B", "TYPICAL", value)}
    else:
        return {path: value}
    return {key: leaf for name, member in members for key, leaf in leaves(member, f"{path}/{name}").items()}


def assert_same_in_windows(folder, windows=3, selection=WHOLE_RUN, rel=1e-6, seconds=1e-8):
    """Returns the whole trace's analysis."""
    whole = analyse(select(load(folder), selection))
    records = open_run(folder).load.records_before(2**62)
    with small_windows(max(int(records / windows), 1)):
        run = open_run(folder, selection)
        assert not run.is_held
        cut, _ = run.summarise()
    found, expected = (leaves(report(summary) | {"root_causes": None}) for summary in (cut, whole))
    differing = {
        key: (leaf, found.get(key))
        for key, leaf in expected.items()
        if found.get(key) != (pytest.approx(leaf, rel=rel, abs=seconds) if isinstance(leaf, float) else leaf)
    }
    assert not differing and found.keys() == expected.keys(), differing
    # A window's edge cuts the time that one call lacked a core, so another may then cost most.
    worst = [
        [(f.worst_rank, f.start_ns, f.end_ns) for f in summary.findings if f.kind != "shared-core"]
        for summary in (cut, whole)
    ]
    assert worst[0] == worst[1], worst
    return whole


def small_tasks(records):
    """The ranks are then scanned apart, and those with more records than this count as long."""
    return mock.patch.multiple(sizes, SCAN_RECORDS=records, SURVEY_RECORDS=records)
