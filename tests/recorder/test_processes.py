"""Threads, children, sessions, spawned worlds, other tools, polling and pauses."""

import pytest
from recorder.tracing import (
    both_ways,
    build,
    counts,
    messages,
    operations,
    own_lines,
    recorded,
    rows,
    trace_of,
    unharmed,
)
from support import mpis
from support.windows import assert_same_in_windows

from overlaptrace.analysis import analyse
from overlaptrace.analysis.library import library
from overlaptrace.probe.settings import known_for
from overlaptrace.read import load
from overlaptrace.trace import NONE, Trace, table

pytestmark = pytest.mark.alone


@pytest.mark.parametrize("plain", ["0", "1"], ids=["mapped", "plain"])
def test_threads_have_exact_counts(mpi, plain, tmp_path):
    options = {"watch": "mark", "watch_every_seconds": 200e-6, "env": {"OVERLAPTRACE_PLAIN_WRITES": plain}}
    trace = trace_of(mpi, tmp_path, *build(mpi, "threads.c"), **options)
    assert trace.complete
    made = counts(trace, rank=1)
    assert (made["MPI_Irecv"], made["MPI_Isend"], made["MPI_Query_thread"]) == (200, 200, 24000)
    assert messages(trace) == both_ways(*[(tag, size) for tag in range(8) for size in [8] * 20 + [32768] * 5])
    assert set(trace.operations["state"]) == {"complete"}
    # The second wave carries on the files of the first.
    assert trace.calls.query("rank == 1")["lane"].nunique() <= 5


def test_threads_complete_what_the_main_thread_posted(mpi, tmp_path):
    trace = trace_of(mpi, tmp_path, *build(mpi, "hand_over.c"), ranks=1)
    posted = trace.operations[trace.operations["tag"] != NONE]
    assert set(posted["state"]) == {"complete"}
    on_main = trace.lanes["main"].to_numpy()[trace.calls["lane"].to_numpy()[posted["complete_call"]]]
    assert posted["tag"][~on_main].value_counts().to_dict() == {0: 10, 1: 10}
    assert messages(trace) == [(0, 0, tag, 4) for tag in [0] * 5 + [1] * 5 + [99] * 3000]


def test_children_leave_no_records(mpi, tmp_path):
    assert "child 7, shell 9" in unharmed(mpi, tmp_path, *build(mpi, "habits.c"), "forks").stdout
    trace = load(tmp_path)
    assert len(list(tmp_path.glob("*.otr"))) == len(trace.ranks) == 2
    assert "MPI_Initialized" not in counts(trace)
    assert messages(trace) == both_ways((1, 4), (2, 4), (99, 4))


def test_a_shell_script_around_the_program_is_no_rank(mpi, tmp_path):
    script = 'ls / | sort > /dev/null; "$0" descriptors; true'
    done = unharmed(mpi, tmp_path, "sh", "-c", script, *build(mpi, "habits.c"))
    assert "own file 0, same descriptor 1" in done.stdout
    assert own_lines(done.stderr) == []
    assert load(tmp_path).ranks["ended"].tolist() == ["finalized"] * 2


def test_an_untraced_rank_is_a_named_gap(mpi, tmp_path):
    program = [*build(mpi, "habits.c"), "long"]
    mpi.run(*program, ":", "-n", "1", *recorded(tmp_path, *program), ranks=1)
    trace = analyse(load(tmp_path)).trace
    assert trace.ranks["ended"].tolist() == ["missing", "finalized"]
    assert trace.gaps == ("The trace lacks rank 0: lost, or not traced.",)


def test_sessions_without_a_world(mpi, tmp_path):
    unharmed(mpi, tmp_path, *build(mpi, "sessions.c"))
    trace = load(tmp_path)
    assert trace.complete
    assert messages(trace) == both_ways((0, 4))


def test_death_in_a_later_session_is_no_clean_end(mpich, tmp_path):
    mpich.run(*recorded(tmp_path, *build(mpich, "sessions.c"), "die"), check=False)
    trace = load(tmp_path)
    assert trace.ranks["ended"].tolist() == ["unfinished"] * 2
    assert counts(trace)["MPI_Session_finalize"] == 2


def test_a_spawned_world_has_files_and_ranks_of_its_own(mpi, tmp_path):
    mpi.trace(tmp_path, *build(mpi, "spawn.c"))
    trace = assert_same_in_windows(tmp_path).trace
    assert rows(trace.ranks, "world", "ended") == [(world, "finalized") for world in (0, 0, 1, 2, 2)]
    assert messages(trace) == [(0, 1, 0, 4), (1, 0, 0, 4), (2, 2, 1, 4), (3, 4, 2, 4), (4, 3, 2, 4)]
    assert analyse(trace).trace.complete


def test_another_pmpi_tool_sees_the_calls_too(mpi, tmp_path):
    (tool,) = build(mpi, "counting_tool.c", "-shared", "-fPIC")
    done = mpi.run(*recorded(tmp_path, *build(mpi, "habits.c"), "long", also_preload=tool))
    assert done.stdout.count("the tool saw 22") == 2
    made = counts(load(tmp_path))
    assert made["MPI_Sendrecv_replace"] == 22
    assert "MPI_Allreduce" not in made


def test_ten_million_polls_are_counted_and_folded(mpi, tmp_path):
    trace = trace_of(mpi, tmp_path, *build(mpi, "habits.c"), "polls")
    made = counts(trace, rank=0)
    assert (made["MPI_Test"], made["MPI_Iprobe"]) == (5_000_000, 5_000_000)
    # Unfolded, they would take 320 MB.
    assert sum(path.stat().st_size for path in tmp_path.glob("rank0.*")) < 1_000_000
    assert analyse(trace).trace.complete


def test_matching_survives_uneven_pauses(mpi, tmp_path):
    trace = trace_of(mpi, tmp_path, *build(mpi, "habits.c"), "pauses")
    assert trace.pauses["rank"].tolist() == [0, 1]
    assert [size for *_, tag, size in messages(trace) if tag == 0] == [4, 20, 24]
    broadcasts = operations(trace).query("function == 'MPI_Bcast'")
    sizes = (broadcasts["bytes"] + broadcasts["bytes_received"]).groupby(broadcasts["collective"]).agg(list)
    assert sorted(sizes) == [[4, 4], [8], [16], [20, 20], [24, 24]]


def test_a_receive_that_another_thread_cancels_during_the_wait_is_cancelled(mpi, tmp_path):
    trace = trace_of(mpi, tmp_path, *build(mpi, "cancelling_thread.c"), ranks=1)
    assert trace.operations["state"].tolist() == ["cancelled"] * 2


@pytest.mark.parametrize(
    ("name", "env", "transport", "setting"),
    [
        ("openmpi", {"OMPI_MCA_pml": "ob1"}, "ob1", "--mca smsc ^cma,xpmem,knem"),
        (
            "debian-openmpi",
            {"OMPI_MCA_pml": "ucx", "OMPI_MCA_pml_ucx_tls": "any", "OMPI_MCA_pml_ucx_devices": "any"},
            "ucx",
            "UCX_TLS=",
        ),
        ("debian-mpich", {}, "ch4:ucx", "UCX_TLS="),
    ],
)
def test_the_remedy_follows_the_transport(name, env, transport, setting, tmp_path):
    mpi = mpis.require(name)
    mpi.run(*recorded(tmp_path, *build(mpi, "greet.c")), env=env, ranks=1)
    trace = load(tmp_path)
    assert trace.transport == transport
    assert library(trace).no_single_copy.startswith(setting)


@pytest.mark.parametrize(
    ("version", "thread"),
    [
        ("MVAPICH2 Version      :\t2.3.7", "MV2_ASYNC_PROGRESS"),
        ("MVAPICH Version:        4.0", "MVP_ASYNC_PROGRESS"),
        ("MPI VERSION    : CRAY MPICH version 8.1.28.29 (ANL base 3.4a2)", "MPICH_ASYNC_PROGRESS"),
    ],
)
def test_report_and_probe_name_each_vendors_own_settings(version, thread):
    trace = Trace(table("ranks", rank=[0], mpi=version), table("lanes"), settings={thread: "1"})
    assert library(trace).has_progress_thread
    assert library(trace).progress_thread.startswith(f"{thread}=1")
    assert thread in known_for(version, [])[0].variables
