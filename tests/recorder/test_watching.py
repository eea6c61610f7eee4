"""Watching sees what lands, and leaves every buffer as MPI alone would. watched.c checks the bytes."""

import os

import pytest
from recorder.tracing import EVERY_MPI, WHEELS, build, operations, trace_of, unharmed
from support import mpis

from overlaptrace.read import load

pytestmark = pytest.mark.alone

RUNS = [(name, "mark", None) for name in EVERY_MPI] + [(name, "read", None) for name in WHEELS]
RUNS.append(("mpich", "mark", 100e-6))
# Under ThreadSanitizer a receive's looks take 200 µs, and twenty of them use up what watching may spend at
# once. A pause after each earns that back, so that no receive is passed over.
PAUSE_US = 150_000 if "TSAN_OPTIONS" in os.environ else 0


@pytest.fixture(scope="module", params=RUNS, ids=lambda run: "-".join(map(str, filter(None, run))))
def trace(request, tmp_path_factory):
    name, watch, interval = request.param
    mpi, folder = mpis.require(name), tmp_path_factory.mktemp("watched")
    program = [*build(mpi, "watched.c"), PAUSE_US]
    return trace_of(mpi, folder, *program, watch=watch, watch_every_seconds=interval)


def seen(trace, case):
    """For each of rank 0's receives: how many words were watched, and how many were seen to land."""
    receives = operations(trace, case, rank=0).query("kind == 'receive'")
    landed = trace.landings.groupby("operation")["words"].sum().reindex(receives.index, fill_value=0)
    return list(zip(receives["watched_words"], landed, strict=True))


def test_every_word_of_a_derived_type_lands(trace):
    types = 11 if trace.ranks["mpi"][0].startswith("Open MPI") else 13
    assert seen(trace, "receive_as") == [(16, 16)] * types


def test_only_received_bytes_count(trace):
    assert seen(trace, "short_messages") == [(16, 16), (16, 16), (8, 8), (1, 1), (0, 0)]


def test_repeated_data_shows_only_with_markers(trace):
    assert seen(trace, "repeated_data") == [(16, 16 * (trace.watch == "mark"))]


def test_what_cannot_be_watched_safely_is_not(trace):
    assert seen(trace, "unreadable_pages") == seen(trace, "unusual_type") == [(0, 0)]


def test_receives_that_end_out_of_sight(trace):
    states = operations(trace, "post", rank=0)["state"].tolist()
    assert states == ["cancelled", "freed", "freed", "cancelled", "pending", "pending"]
    assert seen(trace, "completed_in_callback") == [(1, 1)]


def test_watch_off_records_no_landing(mpich, tmp_path):
    trace = trace_of(mpich, tmp_path, *build(mpich, "watched.c"), ranks=1, watch="off")
    assert trace.landings.empty
    assert not trace.operations["watched_words"].any()


@pytest.mark.parametrize("watch", ["read", "mark"])
def test_protected_and_unmapped_pages_are_never_touched(mpi, tmp_path, watch):
    unharmed(mpi, tmp_path, *build(mpi, "protected.c"), ranks=1, watch=watch)
    whole = operations(load(tmp_path)).query("kind == 'receive' and bytes == 262144")
    assert whole["watched_words"].tolist() == [16] * 9


def test_the_watching_threads_looks_survive_an_unmapping_beside_them(mpich, tmp_path):
    program = [*build(mpich, "protected.c"), 10_000]
    unharmed(mpich, tmp_path, *program, ranks=1, watch="mark", watch_every_seconds=20e-6)


def test_costly_watching_passes_over_whole_receives(mpich, tmp_path):
    trace = trace_of(mpich, tmp_path, *build(mpich, "habits.c"), "streams", ranks=1)
    watched, landed = zip(*seen(trace, "streams"), strict=True)
    assert watched == landed
    assert trace.watch_thinned
    assert 100 < watched.count(16) < watched.count(0)
