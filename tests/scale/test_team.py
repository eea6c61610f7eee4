"""Statistics over blocks, scratch files, and what happens when a block or a process fails."""

import os
import signal
import tempfile
import threading

import numpy as np
import pandas as pd
import pytest

from overlaptrace.errors import OverlaptraceError, TraceError
from overlaptrace.team import ALONE, statistics
from overlaptrace.team.processes import Processes, run_forked
from overlaptrace.team.routes import Lookup, Numbering
from overlaptrace.team.scratch import Scratch
from overlaptrace.team.turns import run_blocks
from overlaptrace.trace import NONE


def over_blocks(work, *columns):
    """Four blocks, one of them empty, each with a part of every column."""
    edges = [1, 1, len(columns[0]) // 2 + 1]
    parts = list(zip(*(np.split(column, edges) for column in columns), strict=True))
    return run_blocks(lambda team: work(team, *parts[team.index]), [0, 4], Processes())


@pytest.mark.parametrize("count", [1, 2, 3, 1000, 1001])
def test_medians_and_distinct_counts(count):
    dice = np.random.default_rng(count)
    for values in (dice.lognormal(9, 6, count), dice.integers(0, 4, count), dice.integers(0, 10**5, count)):
        assert over_blocks(statistics.median, values) == np.median(values)
    assert over_blocks(statistics.count_distinct, values - 5000) == len(set(values))


def test_sums_are_the_same_in_any_order():
    dice = np.random.default_rng(0)
    key, values = dice.integers(0, 3, 1000), dice.normal(0, 1, 1000) * dice.lognormal(9, 6, 1000)
    backwards = statistics.totals(ALONE, key[::-1], 4, values[::-1])
    assert (over_blocks(lambda team, k, v: statistics.totals(team, k, 4, v), key, values) == backwards).all()
    assert backwards[0] == pytest.approx(np.bincount(key, values, 4))
    assert over_blocks(statistics.total, values) == statistics.total(ALONE, values[::-1])


def test_a_lookup_reads_other_blocks_rows():
    dice = np.random.default_rng(0)
    rows, values = dice.integers(NONE, 20, 20), dice.random(20)

    def work(team, rows, values):
        return team.combine(Lookup(Numbering(team, len(rows)), rows)(values, 7), np.concatenate)

    assert (over_blocks(work, rows, values) == np.append(values, 7)[rows]).all()


def test_parked_tables_are_equal_and_read_only():
    count = 20_000
    table = pd.DataFrame({"time": np.arange(count), "same": np.nan, "name": pd.Categorical(["a"] * count)})
    scratch = Scratch()
    parked, (array,) = scratch.park((table, (np.arange(count),)))
    scratch.unload()
    scratch.close()
    pd.testing.assert_frame_equal(parked, table)
    assert not array.flags.writeable


def test_a_scratch_folder_that_fails_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(OverlaptraceError, match=r"scratch files in .*gone.*TMPDIR"):
        Scratch().park(np.arange(20_000))


@pytest.mark.parametrize("block", [0, 3])
@pytest.mark.parametrize(
    ("error", "message"),
    [(TraceError("bad file"), "^bad file$"), (MemoryError(), "out of memory"), (KeyError(1), "a bug")],
)
def test_an_error_in_one_block_ends_them_all(block, error, message):
    def work(team):
        team.combine(1, sum)
        if team.index == block:
            raise error
        team.exchange({})

    threads = threading.active_count()
    with pytest.raises(OverlaptraceError, match=message):
        run_forked(2, lambda processes: run_blocks(work, [0, 2, 4], processes))
    assert threading.active_count() == threads


def test_a_killed_process_is_reported():
    def work(team):
        if team.index == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        team.combine(1, sum)

    with pytest.raises(OverlaptraceError, match="killed by SIGKILL"):
        run_forked(3, lambda processes: run_blocks(work, [0, 1, 2, 3], processes))
