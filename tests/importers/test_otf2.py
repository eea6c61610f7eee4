"""OTF2 archives: overlaptrace's own, built ones in Score-P's and EZTrace's manner, and EZTrace's."""

import os
import random
import shutil
import sys

import _otf2
import otf2
import pytest
from importers.archives import KIB, written
from otf2 import CollectiveOp, GroupType, LocationType, MeasurementMode, Paradigm
from support import mpis
from support.mpis import ROOT
from support.processes import missing, run
from viewer import scenes

from overlaptrace import load
from overlaptrace.analysis import analyse
from overlaptrace.errors import TraceError
from overlaptrace.export.otf2 import write_otf2
from overlaptrace.predict.baseline import refusal
from overlaptrace.read.importers import import_into, read_profiles
from overlaptrace.read.importers.otf2 import library, nesting, regions
from overlaptrace.render.verdict import headline

NO_ROOT = 2**32 - 1


def rows(table, *columns):
    return list(table[list(columns)].itertuples(index=False, name=None))


def described(trace):
    """All that an export must keep, with times from the first call."""
    origin, lane = trace.calls["start_ns"].min(), trace.lanes["name"].to_numpy()

    def spans(table, *columns):
        own = table.assign(
            lane=lane[table["lane"]], start=table["start_ns"] - origin, end=table["end_ns"] - origin
        )
        return sorted(rows(own, "rank", "lane", "start", "end", *columns))

    sites = rows(trace.sites, "stack", "user_frame")
    calls = trace.calls.assign(
        stack=[sites[site] for site in trace.calls["site"]],
        polled=(trace.calls["busy_ns"] + trace.calls["spin_ns"]) * (trace.calls["count"] > 1),
    )
    operations = trace.operations.query("state != 'failed'")
    messages = trace.messages.assign(
        **{name: trace.messages[name] - origin for name in ("sent_ns", "posted_ns", "received_ns")},
        comm=[
            (tuple(members), inter)
            for members, inter in rows(trace.communicators.iloc[trace.messages["comm"]], "members", "inter")
        ],
    )
    return {
        "calls": spans(calls, "function", "role", "count", "polled", "empty", "stack"),
        "messages": sorted(rows(messages, *messages.columns.drop(["send", "receive"]))),
        "operations": sorted(
            rows(operations.query("kind in ('send', 'receive')"), "rank", "function", "state")
        ),
        "collectives": sorted(
            rows(operations.query("collective >= 0"), "rank", "function", "peer", "bytes", "bytes_received")
        ),
        "regions": spans(trace.regions, "name", "source", "depth"),
        "pauses": rows(trace.pauses - [0, origin, origin], "rank", "start_ns", "end_ns"),
        "hosts": trace.hosts,
    }


@pytest.mark.parametrize(
    ("program", "ranks"),
    [
        ("messages.c", 2),
        pytest.param("communicators.c", 4, marks=pytest.mark.slow),
        pytest.param("threads.c", 2, marks=pytest.mark.slow),
        pytest.param("regions.c", 2, marks=pytest.mark.slow),
    ],
)
def test_a_recording_comes_back_from_its_export(mpich, tmp_path, program, ranks):
    built = mpich.build(program, f"-I{ROOT}/overlaptrace/include")
    mpich.trace(tmp_path / "run", *built, ranks=ranks)
    trace = load(tmp_path / "run")
    import_into(tmp_path / "again", [write_otf2(trace, tmp_path / "archive")])
    assert described(load(tmp_path / "again")) == described(trace)


def test_gpu_work_regions_and_gaps_come_back_from_an_export(tmp_path):
    for number, trace in enumerate([scenes.hostile(), load(ROOT / "tests/fixtures/gpu-1")]):
        again = read_profiles([write_otf2(trace, tmp_path / str(number))])
        for table, columns in (
            ("device_work", ("rank", "kind", "name", "bytes", "direction")),
            ("device_calls", ("rank", "kind", "function", "event_call")),
            ("regions", ("rank", "name", "source")),
        ):
            assert sorted(rows(getattr(again, table), *columns)) == sorted(
                rows(getattr(trace, table), *columns)
            )
        assert again.gaps == trace.gaps
    assert rows(again.device_work, "communication", "device_call") == rows(
        trace.device_work, "communication", "device_call"
    )
    assert len(again.device_work) > 1


def late_halo(archive, steps=10):
    """Rank 1 computes for 800 us of each 1000, and rank 0 waits for it."""
    for rank, own in enumerate(archive.ranks):
        with own.region("int main(int, char**)", 0, 1000 * (steps + 1), source_file="/src/halo.cpp"):
            own.call(
                "MPI_Init",
                0,
                10,
                ("mpi_collective_end", CollectiveOp.CREATE_HANDLE, archive.world, NO_ROOT, 0, 0),
            )
            for at in range(1000, 1000 * (steps + 1), 1000):
                with own.region("void timestep(double*)", at, at + 990):
                    post, envelope = at + 100 + 700 * rank, (1 - rank, archive.world, 7, 64 * KIB)
                    own.call("relax_", at, post)
                    own.call("MPI_Irecv", post, post + 1, ("mpi_irecv_request", 1))
                    own.call("MPI_Irecv", post + 1, post + 2)
                    own.call("MPI_Isend", post + 2, post + 3, ("mpi_isend", *envelope, 2))
                    own.call(
                        "MPI_Waitall",
                        post + 3,
                        at + 850,
                        ("mpi_isend_complete", 2),
                        ("mpi_irecv", *envelope, 1),
                    )


@pytest.fixture(scope="module")
def halo(tmp_path_factory):
    with written(folder := tmp_path_factory.mktemp("otf2") / "scorep-run") as archive:
        late_halo(archive)
    return folder


@pytest.fixture
def copy(halo, tmp_path):
    return shutil.copytree(halo, tmp_path / "run")


def test_score_p_gives_messages_stacks_and_steps(halo, monkeypatch):
    trace = read_profiles([halo])
    assert (trace.imported_from, trace.hosts, trace.gaps, trace.import_notes) == (
        "Score-P",
        ("n1", "n1"),
        (),
        (),
    )
    assert (len(trace.messages), len(trace.operations)) == (20, 40)
    assert [frame.function for frame in trace.sites["stack"].iat[-1]] == ["MPI_Waitall", "timestep", "main"]
    assert set(trace.regions["name"]) == {"main", "timestep", "relax"}
    analysis = analyse(trace)
    assert analysis.findings[0].kind == "late-sender"
    assert analysis.findings[0].seconds == pytest.approx(10 * 699e-6, rel=0.01)
    assert len(analysis.steps) == 20
    monkeypatch.setattr(library, "BATCH_EVENTS", 7)
    assert described(read_profiles([halo])) == described(trace)


def test_score_p_communicators_and_collective_sizes(tmp_path):
    with written(tmp_path, 3) as archive:
        turned = archive.definitions.comm("turned", archive.group([2, 1, 0]))
        alone = archive.definitions.comm("MPI_COMM_SELF", archive.group([], GroupType.COMM_SELF))
        for rank, own in enumerate(archive.ranks):
            own.call(
                "MPI_Allreduce", 0, 9, ("mpi_collective_end", CollectiveOp.ALLREDUCE, turned, NO_ROOT, 24, 24)
            )
            own.call(
                "MPI_Bcast",
                10,
                19,
                ("mpi_collective_end", CollectiveOp.BCAST, turned, 0, 300 * (rank == 2), 100),
            )
            own.call("MPI_Sendrecv", 20, 29, ("mpi_send", 0, alone, 1, 4), ("mpi_recv", 0, alone, 1, 4))
        archive.ranks[0].call("MPI_Sendrecv", 30, 39, ("mpi_send", 0, turned, 2, 8))
        archive.ranks[2].call("MPI_Recv", 30, 39, ("mpi_recv", 2, turned, 2, 8))
    trace = read_profiles([tmp_path])
    assert sorted(rows(trace.messages, "sender", "receiver", "bytes")) == [
        (0, 0, 4),
        (0, 2, 8),
        (1, 1, 4),
        (2, 2, 4),
    ]
    assert rows(
        trace.operations.query("collective >= 0 and rank > 0"), "peer", "bytes", "bytes_received"
    ) == [*((-1, 8, 8), (2, 0, 100), (-1, 8, 8), (2, 100, 0))]


def test_the_peers_of_an_intercommunicator_are_in_the_other_group(tmp_path):
    with written(tmp_path, 3) as archive:
        inter = archive.intercommunicator([2], [1, 0])
        archive.ranks[2].call("MPI_Send", 0, 9, ("mpi_send", 1, inter, 5, 8))
        archive.ranks[0].call("MPI_Recv", 0, 9, ("mpi_recv", 0, inter, 5, 8))
    trace = read_profiles([tmp_path])
    assert rows(trace.messages, "sender", "receiver") == [(2, 0)]
    assert trace.communicators["inter"].iat[trace.messages["comm"].iat[0]]


def test_unwound_stacks_give_the_line_of_the_call(tmp_path):
    with written(tmp_path, 1) as archive:
        line = archive.definitions.source_code_location("/src/halo.c", 71)
        caller = archive.definitions.calling_context(archive.region("exchange"), line, None)
        context = archive.definitions.calling_context(archive.region("MPI_Barrier"), None, caller)
        archive.ranks[0].events.calling_context_enter(0, context, 2)
        archive.ranks[0].events.calling_context_leave(9, context)
    (stack,) = read_profiles([tmp_path]).sites["stack"]
    assert [frame.label for frame in stack] == ["MPI_Barrier", "halo.c:71"]


def test_clock_offsets_are_applied(tmp_path):
    with written(tmp_path) as archive:
        archive.ranks[0].call("MPI_Send", 100, 110, ("mpi_send", 1, archive.world, 0, 8))
        archive.ranks[1].call("MPI_Recv", 5050, 5120, ("mpi_recv", 0, archive.world, 0, 8))
        local = _otf2.Archive_GetDefWriter(archive.writer.handle, 1)
        for time in (5000, 6000):
            _otf2.DefWriter_WriteClockOffset(local, time, -5000, 0.0)
    assert rows(read_profiles([tmp_path]).messages, "posted_ns", "sent_ns", "received_ns") == [
        (0, 50_000, 70_000)
    ]


def test_spinning_polls_are_folded_and_pauses_are_kept(tmp_path):
    with written(tmp_path, 1) as archive:
        (own,) = archive.ranks
        own.call("MPI_Irecv", 0, 1, ("mpi_irecv_request", 1))
        for at in range(1, 101):
            own.call("MPI_Test", at, at + 1)
        own.call("MPI_Test", 101, 102, ("mpi_request_cancelled", 1))
        own.events.measurement_on_off(110, MeasurementMode.OFF)
        own.events.measurement_on_off(150, MeasurementMode.ON)
        own.events.buffer_flush(160, 180)
        own.call("MPI_Finalize", 200, 201)
    trace = read_profiles([tmp_path])
    assert rows(trace.calls.query("role == 'test'"), "count", "busy_ns", "empty") == [
        (100, 100_000, True),
        (1, 1000, False),
    ]
    assert rows(trace.operations, "state") == [("cancelled",)]
    assert rows(trace.pauses // 1000, "start_ns", "end_ns") == [(110, 150), (160, 180)]
    assert described(read_profiles([write_otf2(trace, tmp_path / "again")])) == described(trace)


def test_another_thread_may_have_hidden_the_time_in_mpi(tmp_path):
    with written(tmp_path) as archive:
        late_halo(archive)
        archive.thread(0, "OMP thread 1").call("!$omp parallel", 1000, 11000, paradigm=Paradigm.OPENMP)
    assert "other threads ran meanwhile" in headline(analyse(read_profiles([tmp_path])))


@pytest.mark.parametrize("has_kernels", [True, False])
def test_gpu_work_is_read_or_absent(tmp_path, has_kernels):
    with written(tmp_path) as archive:
        late_halo(archive)
        window = archive.definitions.rma_win("CUDA", archive.world)
        stream = archive.thread(0, "CUDA[1:7]", type=LocationType.ACCELERATOR_STREAM)
        stream.call("COMPUTE IDLE", 0, 1000, paradigm=Paradigm.CUDA, region_role=otf2.RegionRole.ARTIFICIAL)
        if has_kernels:
            stream.call("stencil", 1000, 1500, paradigm=Paradigm.CUDA)
        stream.events.rma_put(1600, window, 0, 4096, 1)
        stream.events.rma_op_complete_blocking(1700, window, 1)
    trace = read_profiles([tmp_path])
    assert trace.ranks["gpu"].tolist() == ["recorded" if has_kernels else "absent", "none"]
    assert rows(trace.device_work, "kind", "start_ns", "end_ns", "bytes") == has_kernels * [
        *(("kernel", 1_000_000, 1_500_000, 0), ("copy", 1_600_000, 1_700_000, 4096))
    ]


def test_the_commonest_regions_stay_only_in_stacks(halo, monkeypatch):
    monkeypatch.setattr(regions, "MOST_REGIONS", 25)
    trace = read_profiles([halo])
    assert dict(trace.regions["name"].value_counts()) == {"timestep": 20, "main": 2}
    assert "the 20 of relax show only in call stacks" in trace.import_notes[0]


def test_too_deep_a_nesting_is_refused(tmp_path):
    with written(tmp_path, 1) as archive:
        region = archive.region("recurse")
        for at in range(nesting.MOST_DEPTH + 1):
            archive.ranks[0].events.enter(at, region)
    with pytest.raises(TraceError, match="nests regions over 10,000 deep"):
        read_profiles([tmp_path])


@pytest.mark.parametrize("name", ["..", "traces", "traces.def", "traces/0.evt"])
def test_any_part_stands_for_the_archive(halo, name):
    assert len(read_profiles([(halo / name).resolve(), halo / "traces.otf2"]).messages) == 20


@pytest.mark.parametrize(
    ("name", "size", "gap", "ranks"),
    [
        ("traces/1.evt", 900, "traces/1.evt is cut short", 2),
        ("traces/1.evt", 0, "traces/1.evt is cut short", 1),
        ("traces/1.evt", None, "traces/1.evt is missing", 1),
        ("traces/1.def", None, "traces/1.def is missing, so its events were left out", 1),
        ("traces.def", -6, "traces.def is cut short", 2),
    ],
)
def test_an_archive_cut_short_gives_what_it_holds(halo, copy, capfd, name, size, gap, ranks):
    if size is None:
        (copy / name).unlink()
    else:
        os.truncate(copy / name, size % (copy / name).stat().st_size)
    trace = read_profiles([copy])
    assert (trace.gaps[0][: len(gap)], len(trace.ranks), capfd.readouterr().err) == (gap, ranks, "")
    columns = ("rank", "function", "start_ns", "end_ns")
    assert len(trace.calls) > 40 - (name == "traces.def") * 10
    assert set(rows(trace.calls, *columns)) <= set(rows(read_profiles([halo]).calls, *columns))


@pytest.mark.parametrize(
    ("name", "size", "message"),
    [
        ("traces.otf2", None, "holds OTF2 events, but .*traces.otf2 is missing"),
        ("traces.otf2", 5, "traces.otf2 is damaged"),
        ("traces.def", None, "traces.def is missing"),
        ("traces.def", 30, "traces.def is cut short"),
    ],
)
def test_an_archive_that_cannot_be_read_says_why(copy, capfd, name, size, message):
    (copy / name).unlink() if size is None else os.truncate(copy / name, size)
    with pytest.raises(TraceError, match=message):
        read_profiles([copy])
    assert not capfd.readouterr().err


@pytest.mark.slow
def test_damage_anywhere_gives_a_trace_or_a_message(copy, tmp_path, capfd):
    chance, outcomes = random.Random(1), set()
    for _ in range(150):
        path = copy / chance.choice(
            ["traces.otf2", "traces.def", "traces.def", "traces/0.evt", "traces/1.evt"]
        )
        whole = path.read_bytes()
        at = chance.randrange(len(whole))
        path.write_bytes(whole[:at] + chance.randbytes(2) + whole[at + 2 :])
        try:
            import_into(tmp_path / "trace", [copy], force=True)
        except TraceError:
            outcomes.add("refused")
        else:
            outcomes.add("whole" if analyse(load(tmp_path / "trace")).trace.complete else "partial")
        path.write_bytes(whole)
    assert (outcomes, capfd.readouterr().err) == ({"refused", "partial", "whole"}, "")


@pytest.mark.slow
def test_without_the_package_only_otf2_is_refused(halo, tmp_path):
    hidden = "import sys; sys.modules['_otf2'] = sys.modules['otf2'] = None; import runpy"
    hidden += "; runpy.run_module('overlaptrace', run_name='__main__')"
    command = [sys.executable, "-c", hidden, "import", "-o", tmp_path / "out"]
    assert "pip install otf2" in run([*command, halo], check=False).stderr
    assert "Imported" in run([*command, ROOT / "tests/fixtures/import-1/profile.json"]).stdout


def eztrace_ring(folder, mode, skew=0):
    """Three ranks. Rank 1 posts 700 us after the others, and its clock is `skew` behind."""
    with written(folder, 3, is_eztrace=True) as archive:
        for rank, own in enumerate(archive.ranks):
            peers = [(rank + 2) % 3, (rank + 1) % 3]
            for step in range(10):
                at = 1000 * (step + 1) - skew * (rank == 1)
                post, handle = at + 700 * (rank == 1), 8 * (step % 2) * (mode == "pipelined")
                for number in range(2 + (mode == "null")):
                    own.call("MPI_Irecv", post, post + 1, ("mpi_irecv_request", handle + number))
                    post += 1
                for tag, peer in enumerate(peers):
                    own.call(
                        "MPI_Isend",
                        post,
                        post + 1,
                        ("mpi_isend", peer, archive.world, tag, 64 * KIB, handle + 4 + tag),
                    )
                    post += 1
                if mode == "waits":
                    for start, end in [(post, at + 710), *((at + 710 + i, at + 711 + i) for i in range(3))]:
                        own.call("MPI_Wait", start, end)
                elif mode == "pipelined":
                    own.call("MPI_Waitall", post, post + 50)
                else:
                    own.call("MPI_Waitall", post + 300 * (mode == "overlap" and rank != 1), at + 710)
            if mode == "pipelined":
                own.call("MPI_Waitall", 11000, 11001)
    return read_profiles([folder])


@pytest.mark.parametrize(
    ("mode", "skew"), [("plain", 0), ("plain", -40), ("null", 0), ("waits", 0), ("overlap", 0)]
)
def test_eztrace_ends_are_inferred_from_the_reuse_of_handles(tmp_path, mode, skew):
    trace = eztrace_ring(tmp_path, mode, skew)
    messages, analysis = trace.messages, analyse(trace)
    assert (len(messages), set(trace.operations["completion"])) == (60, {"inferred"})
    assert (messages["received_ns"] - messages["sent_ns"]).between(0, 750_000).all()
    assert analysis.findings[0].kind == "late-sender"
    assert analysis.overlap.waiting_seconds == pytest.approx(
        20 * (400e-6 if mode == "overlap" else 700e-6), rel=0.03
    )
    assert analysis.overlap.hidden_low == 0
    assert analysis.overlap.hidden == (None if mode == "overlap" else 0)


def test_guessed_ends_follow_their_sends_and_give_no_verdict(tmp_path):
    trace = eztrace_ring(tmp_path, "pipelined")
    messages, analysis = trace.messages, analyse(trace)
    assert len(messages) == 60
    assert (messages["received_ns"] >= messages["sent_ns"]).all()
    assert (list(analysis.findings), analysis.overlap.hidden, analysis.overlap.hidden_low) == ([], None, 0)
    assert "which call completed" in refusal(trace)
    assert not read_profiles([write_otf2(trace, tmp_path / "again")]).complete


def test_clocks_that_nearly_agree_move_as_little_as_they_must(tmp_path):
    with written(tmp_path, is_eztrace=True) as archive:
        for at in range(0, 10_000, 1000):
            archive.ranks[0].call("MPI_Send", at, at + 900, ("mpi_send", 1, archive.world, 0, 1024 * KIB))
            archive.ranks[0].call("MPI_Recv", at + 900, at + 950, ("mpi_recv", 1, archive.world, 0, 4))
            archive.ranks[1].call(
                "MPI_Recv", at + 890, at + 910, ("mpi_recv", 0, archive.world, 0, 1024 * KIB)
            )
            archive.ranks[1].call("MPI_Send", at + 955, at + 956, ("mpi_send", 0, archive.world, 0, 4))
    assert read_profiles([tmp_path]).ranks["clock_offset_ns"].tolist() == [0, 5000]


def with_eztrace(folder, name, mode, ranks):
    if not shutil.which("eztrace"):
        missing("eztrace is not installed; Debian has it")
    mpi = mpis.require(f"debian-{name}")
    mpi.run("eztrace", "-t", name, "-o", folder, *mpi.build("halos.c"), mode, ranks=ranks)
    return mpi, read_profiles([folder / "halos_trace"])


@pytest.mark.alone
@pytest.mark.parametrize("name", ["mpich", pytest.param("openmpi", marks=pytest.mark.slow)])
def test_eztrace_leads_with_the_finding_of_a_recording(tmp_path, name):
    mpi, trace = with_eztrace(tmp_path, name, "blocking", 2)
    mpi.trace(tmp_path / "own", *mpi.build("halos.c"), "blocking")
    own = load(tmp_path / "own")
    columns = ("sender", "receiver", "tag", "bytes")
    assert rows(trace.messages, *columns) == rows(own.messages, *columns)
    # On a busy machine a recording also sees ranks that share a core, which no archive holds.
    leading = [next(f.kind for f in analyse(t).findings if f.kind != "shared-core") for t in (trace, own)]
    assert leading == ["late-receiver"] * 2


@pytest.mark.parametrize(
    "mode",
    [
        "plain",
        *(pytest.param(own, marks=pytest.mark.slow) for own in ("waits", "polls", "overlap", "pipelined")),
    ],
)
def test_eztrace_halos_on_three_ranks(tmp_path, mode):
    _, trace = with_eztrace(tmp_path, "mpich", mode, 3)
    messages = trace.messages
    assert (trace.imported_from, trace.gaps, trace.hosts) == ("EZTrace", (), ("",) * 3)
    assert messages.groupby(["sender", "receiver"]).size().tolist() == [10] * 6
    assert (messages["received_ns"] + 2000 >= messages["sent_ns"]).all()
    assert analyse(trace).overlap.hidden_low == 0
    assert trace.calls["empty"].any() == (mode == "polls")
