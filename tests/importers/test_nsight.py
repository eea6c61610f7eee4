"""Nsight Systems' MPI events: built exports with exact answers, and real ones where they are at hand."""

import json
import random
import re
import shlex
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from importers.exports import US, WORLD, Rank, write_export
from support.mpis import overlaptrace as command

import overlaptrace
from overlaptrace.analysis import analyse
from overlaptrace.cli import group
from overlaptrace.errors import TraceError
from overlaptrace.predict import report_outlook
from overlaptrace.read.importers import import_into, nsight, read_profiles
from overlaptrace.read.importers.profile import EVENT_BYTES
from overlaptrace.render.report_json import report
from overlaptrace.render.verdict import headline
from overlaptrace.trace import NONE

MIB = 1 << 20


def imported(ranks, folder):
    """By way of the stored folder."""
    import_into(folder / "trace", [rank.write(folder) for rank in ranks])
    return overlaptrace.load(folder / "trace")


def messages(trace, *columns):
    return sorted(map(tuple, trace.messages[["sender", "receiver", *columns]].to_numpy().tolist()))


def test_sendrecv_has_one_row_or_two_and_null_peers_have_none(tmp_path):
    ranks = [Rank(rank, 3) for rank in range(3)]
    for own in ranks:  # a shift to the right along a line, as two rows
        right, left = (own.rank + 1 if own.rank < 2 else None), (own.rank - 1 if own.rank else None)
        own.message("MPI_Sendrecv", 10, 10, right, right and 1, 100 + own.rank if right else 0)
        own.message(
            "MPI_Sendrecv", 10, 20, left, None if left is None else 1, 0 if left is None else 100 + left
        )
        own.other("MPI_Sendrecv", 25, 26)
        own.other("MPI_Irecv", 27, 28)
    ranks[0].message("MPI_Sendrecv", 30, 40, 2, 2, 50)
    ranks[2].message("MPI_Sendrecv", 30, 40, 0, 2, 50)
    trace = imported(ranks, tmp_path)
    assert messages(trace, "tag", "bytes") == [(0, 1, 1, 100), (0, 2, 2, 50), (1, 2, 1, 101), (2, 0, 2, 50)]
    assert len(trace.operations) == 8
    assert (trace.calls["function"] == "MPI_Sendrecv").sum() == 8


def test_peers_are_ranks_of_their_communicator_and_duplicates_are_told_apart(tmp_path):
    ranks = [Rank(rank, 2) for rank in range(2)]
    for own in ranks:
        own.communicator(1, 50, WORLD, 1 - own.rank, 2, 4)  # reversed
        own.communicator(2, 51, 50, uid=8 << 32)
        own.communicator(3, 52, 50, uid=8 << 32)
        own.communicator(100, 51, WORLD, uid=8 << 32)  # the handle again, for another
    # The receives are posted in the other order, so that one channel for all would swap the sizes.
    for number, comm in enumerate((50, 51, 52)):
        ranks[0].message("MPI_Send", 10 + number, 11 + number, 0, size=comm, comm=comm)
        ranks[1].message("MPI_Irecv", 9 - number, 10 - number, 1, size=999, request=comm, comm=comm)
    ranks[1].requests("MPI_Waitall", 20, 30, 50, 51, 52)
    ranks[0].message("MPI_Send", 110, 111, 1, size=7, comm=51)
    ranks[1].message("MPI_Recv", 110, 112, 0, size=7, comm=51)
    trace = imported(ranks, tmp_path)
    found = trace.messages.sort_values("posted_ns")
    assert found[["sender", "receiver", "bytes"]].to_numpy().tolist() == [[0, 1, n] for n in (52, 51, 50, 7)]
    members = [trace.communicators["members"][comm].tolist() for comm in found["comm"]]
    assert members == [[1, 0]] * 3 + [[0, 1]] and found["comm"].nunique() == 4


def test_persistent_requests_start_what_made_them(tmp_path):
    sender, receiver = Rank(0, 2), Rank(1, 2)
    sender.message("MPI_Send_init", 1, 2, 1, size=64, request=5)
    receiver.message("MPI_Recv_init", 1, 2, 0, size=99, request=6)
    receiver.other("MPI_Recv_init", 2, 3)  # from MPI_PROC_NULL, with no handle
    for start in (10, 30):
        sender.requests("MPI_Start", start, start + 1, 5)
        sender.requests("MPI_Wait", start + 2, start + 3, 5)
        receiver.requests("MPI_Startall", start, start + 1, 6, 7)
        receiver.requests("MPI_Waitany", start + 2, start + 4, 6)
        receiver.requests("MPI_Waitall", start + 5, start + 6, 6, 7)
    trace = imported([sender, receiver], tmp_path)
    assert (trace.messages["received_ns"] - trace.messages["posted_ns"]).tolist() == [4 * US] * 2
    assert analyse(trace).messages == {"matched": 2, "unmatched": 0, "bytes": 128, "received_before_sent": 0}


@pytest.mark.parametrize("seed", range(5))
def test_wildcards_get_the_messages_that_mpi_would_give_them(tmp_path, seed):
    """Each message has a size of its own. Rank 0 names some, and takes the oldest of the rest."""
    chance, ranks, expected = random.Random(seed), [Rank(rank, 4) for rank in range(4)], []
    for step in range(20):
        now, waiting = 100 * step, []
        for number in range(chance.randrange(1, 6)):
            waiting.append((chance.randrange(1, 4), chance.randrange(2), 10 * step + number + 1))
            ranks[waiting[-1][0]].message(
                "MPI_Send", now + 2 * number, now + 2 * number + 1, 0, *waiting[-1][1:]
            )
        count = len(waiting)
        for number in range(count):
            sender, tag, _ = chance.choice(waiting)
            peer, tag = chance.choice([(sender, tag), (-1, tag), (-2, None), (sender, None)])
            first = next(own for own in waiting if peer in (own[0], -1, -2) and tag in (own[1], None))
            waiting.remove(first)
            expected.append((first[0], first[2]))
            ranks[0].message("MPI_Irecv", now + 20 + number, now + 21 + number, peer, tag, 999, number + 1)
        ranks[0].requests("MPI_Waitall", now + 40, now + 50, *range(1, count + 1))
    trace = imported(ranks, tmp_path)
    found = trace.messages.sort_values("posted_ns")
    assert list(zip(found["sender"], found["bytes"], strict=True)) == expected
    assert "inferred from the order of sending" in " ".join(analyse(trace).notes)


def test_a_wildcard_is_not_guessed_while_a_rank_is_absent(tmp_path):
    ranks = [Rank(rank, 3) for rank in range(2)]
    ranks[1].message("MPI_Send", 1, 2, 0)
    for request in (1, 2):
        ranks[0].message("MPI_Irecv", 2 + request, 3 + request, -1, request=request)
    ranks[0].requests("MPI_Waitall", 10, 20, 1, 2)
    assert imported(ranks, tmp_path).messages.empty


@pytest.mark.parametrize("fault", ["late start", "cancelled receive"])
def test_a_channel_that_is_out_by_one_is_left_unmatched(tmp_path, fault):
    ranks = [Rank(rank, 2, from_the_start=fault != "late start") for rank in range(2)]
    if fault == "late start":
        ranks[0].message("MPI_Send", 1, 2, 1)
    else:
        ranks[1].message("MPI_Irecv", 1, 2, 0, request=1)
        ranks[1].requests("MPI_Wait", 3, 4, 1)
    for now in (100, 200, 300):
        for tag in (0, 1):
            ranks[0].message("MPI_Send", now + 10 * tag, now + 10 * tag + 1, 1, tag)
            ranks[1].message("MPI_Recv", now + 10 * tag, now + 10 * tag + 2, 0, tag)
    assert messages(imported(ranks, tmp_path), "tag") == [(0, 1, 1)] * 3


def ping_pong(ahead_us):
    """Rank 1 answers 300 µs late, and a message takes 2 µs."""
    ranks = [Rank(0, 2, "a"), Rank(1, 2, "b", ahead_us)]
    for now in range(0, 20_000, 1000):
        ranks[0].message("MPI_Send", now, now + 1, 1)
        ranks[1].message("MPI_Recv", now, now + 2, 0)
        ranks[1].message("MPI_Send", now + 301, now + 302, 0)
        ranks[0].message("MPI_Recv", now + 1, now + 303, 1)
    return ranks


@pytest.mark.parametrize("ahead_us", [0, -7000, 3_000_000])
def test_wall_clocks_that_are_apart_are_fitted(tmp_path, ahead_us):
    analysis = analyse(imported(ping_pong(ahead_us), tmp_path))
    ranks = analysis.trace.ranks
    assert analysis.messages["matched"] == 40 and analysis.messages["received_before_sent"] == 0
    assert ranks["clock_offset_ns"].iat[1] == pytest.approx(ahead_us * US, abs=2 * US)
    assert ranks["clock_error_ns"].iat[1] <= 5 * US
    assert analysis.findings[0].kind == "late-sender"
    assert analysis.findings[0].seconds == pytest.approx(20 * 300e-6, rel=0.01)


def test_collectives_are_matched_and_have_their_buffers_sizes(tmp_path):
    ranks = [Rank(rank, 3) for rank in range(3)]
    for own in ranks:
        is_root = own.rank == 1
        own.collective("MPI_Allreduce", 1000 * (own.rank == 2), 1010, 300, 300)
        own.collective("MPI_Allreduce", 1020, 1030, 200, 200)  # in place
        own.collective("MPI_Bcast", 1040, 1050, 300 if is_root else None, 100, root=1)
        own.collective("MPI_Reduce", 1060, 1070, 100, 300 if is_root else None, root=1)
        own.collective("MPI_Allgather", 1080, 1090, 300, 300)
    analysis = analyse(imported(ranks, tmp_path))
    sizes = analysis.trace.operations.groupby("rank")[["bytes", "bytes_received"]]
    assert sizes.get_group(0).to_numpy().tolist() == [[100, 100], [100, 100], [0, 100], [100, 0], [100, 300]]
    assert sizes.get_group(1).to_numpy().tolist() == [
        [100, 100],
        [100, 100],
        [100, 0],
        [100, 100],
        [100, 300],
    ]
    assert analysis.findings[0].kind == "late-arrival" and "Rank 2" in analysis.findings[0].evidence
    assert analysis.findings[0].seconds == pytest.approx(2e-3)


def exchange(finish, hosts=("node", "node")):
    """5 ms pass between the posts and a quick call that completes them."""
    ranks = [Rank(rank, 2, hosts[rank]) for rank in range(2)]
    for own in ranks:
        for now in range(0, 100_000, 10_000):
            own.message("MPI_Irecv", now, now + 1, 1 - own.rank, size=MIB, request=1)
            own.message("MPI_Isend", now + 1, now + 2, 1 - own.rank, size=MIB, request=2)
            own.requests(finish[0], now + 5002, now + 5002 + finish[1], 1, 2)
        own.other("MPI_Finalize", 100_000, 100_001)
    return ranks


@pytest.mark.parametrize("took_us", [3, 400])
def test_nothing_is_claimed_of_a_request_that_a_test_completed(tmp_path, took_us):
    analysis = analyse(imported(exchange(("MPI_Testall", took_us)), tmp_path))
    assert (analysis.overlap.hidden, analysis.overlap.hidden_low) == (None, 0)
    assert not analysis.costs["hidden_ns"].any()
    least, most = analysis.bounds_seconds["exposed"]
    assert most - least == pytest.approx(2 * 10 * 5e-3)
    assert headline(analysis).startswith("Communication costs between")
    assert "Tests that fail" in analysis.notes[0]
    assert False not in analysis.progress["test_blocks"].tolist()
    assert report_outlook(analysis).critical_path is None
    for words in (["check", "--max-exposed", "20%"], ["diff", str(tmp_path / "trace")]):
        judged = CliRunner().invoke(group, [*words, str(tmp_path / "trace")])
        assert getattr(judged.exception, "exit_code", judged.exit_code) == 3
        assert "Tests that fail" in " ".join(f"{judged.output} {judged.exception}".split())


@pytest.mark.parametrize(("hosts", "hidden"), [(("node", "node"), 0), (("", ""), None), (("a", "b"), None)])
def test_a_copy_inside_wait_hides_nothing_only_if_the_host_is_known_to_be_one(tmp_path, hosts, hidden):
    assert analyse(imported(exchange(("MPI_Waitall", 400), hosts), tmp_path)).overlap.hidden == hidden


def test_a_size_that_the_file_lacks_is_unknown(tmp_path):
    own = Rank(0, 1)
    own.other("MPI_Put", 1, 500)
    analysis = analyse(imported([own], tmp_path))
    assert analysis.trace.operations["bytes"].tolist() == [NONE]
    row = report(analysis)["breakdowns"]["size"][0]
    assert (row["name"], row["bytes"]) == ("unknown", None)


def test_the_environment_reaches_no_trace_or_page(tmp_path):
    secret, ranks = "hunter2-of-the-cluster", ping_pong(0)
    for own in ranks:
        own.string(f"API_TOKEN={secret}")
        own.rows["TARGET_INFO_SYSTEM_ENV"].append(("Environment", f"API_TOKEN={secret}"))
    imported(ranks, tmp_path)
    assert secret.encode() in (tmp_path / "rank0.sqlite").read_bytes()
    folder = tmp_path / "trace"
    with np.load(folder / "imported.npz") as archive:
        assert not any(secret.encode() in archive[name].tobytes() for name in archive)
    assert secret not in command("report", folder, "--json").stdout
    command("view", folder, "-o", tmp_path / "page.html")
    assert secret not in (tmp_path / "page.html").read_text()


@pytest.fixture
def report_file(tmp_path, monkeypatch):
    """With nothing on the PATH but what a test puts there, and a folder of its own for temporary files."""
    for name in ("bin", "scratch"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "scratch"))
    (path := tmp_path / "my run; $x.nsys-rep").write_bytes(nsight.report_file.MAGIC + bytes(99))
    return path


def fake_nsys(folder, script):
    (folder / "bin/nsys").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "bin/nsys").chmod(0o755)


def test_a_report_without_nsys_gets_the_command(report_file):
    with pytest.raises(TraceError) as error:
        read_profiles([report_file])
    words = shlex.split(str(error.value).splitlines()[-1])
    assert words[:4] == ["nsys", "export", "--type", "sqlite"] and words[-1] == str(report_file)


def test_a_report_is_converted_and_its_export_removed(report_file, tmp_path):
    fake_nsys(tmp_path, f'test -s "$6" && /bin/cp {ping_pong(0)[0].write(tmp_path)} "$5"')
    assert len(read_profiles([report_file]).calls) == 41
    fake_nsys(tmp_path, 'echo half > "$5"; echo "Wrong version" >&2; exit 1')
    with pytest.raises(TraceError, match="Wrong version"):
        read_profiles([report_file])
    assert not any((tmp_path / "scratch").iterdir())


@pytest.mark.parametrize("mode", ["plain", "sendrecv", "test_loop", "proc_null", "any_source", "two_comms"])
def test_real_exports_match_their_messages_and_claim_nothing_hidden(real_traces, mode):
    analysis = analyse(read_profiles(sorted((real_traces / "nsys-mpi").glob(f"{mode}_?.sqlite"))))
    count, found = 80 if mode == "two_comms" else 40, json.loads(json.dumps(report(analysis)))
    assert found["messages"] == {
        "matched": count,
        "unmatched": 0,
        "bytes": count * MIB,
        "received_before_sent": 0,
    }
    assert found["overlap"]["hidden_low"] == 0
    assert found["overlap"]["hidden"] == (None if mode == "test_loop" else 0)


def reducing(hosts, ahead_us):
    ranks = [Rank(rank, 2, host, ahead_us * rank) for rank, host in enumerate(hosts)]
    for own in ranks:
        for now in range(0, 50_000, 10_000):
            own.collective("MPI_Allreduce", now + 8000, now + 9999, 8 * MIB, 8 * MIB)
    return ranks


def test_the_files_of_two_runs_are_refused_on_one_host_and_suspected_on_two(tmp_path):
    with pytest.raises(TraceError, match=r"60 s apart on one host.*different runs"):
        imported(reducing("aa", 60 * 10**6), tmp_path)
    (other := tmp_path / "other").mkdir()
    assert "clocks are 60 s apart" in imported(reducing("ab", 60 * 10**6), other).import_notes[0]


@pytest.mark.parametrize("hosts", ["aa", "ab"])
def test_the_report_says_how_far_apart_two_hosts_clocks_may_be(tmp_path, hosts):
    notes = analyse(imported(reducing(hosts, 0), tmp_path)).notes
    assert any("clocks may be 2.01 ms apart" in note for note in notes) == (hosts == "ab")


@pytest.mark.parametrize("name", ["stencil", "ncclDevKernel_AllReduce"])
def test_what_ran_inside_a_whole_graph_is_unknown(tmp_path, name):
    tables = {
        "StringIds(id, value)": [(0, name)],
        "CUPTI_ACTIVITY_KIND_KERNEL(start, end, globalPid, shortName)": [(0, 1000, 1 << 24, 0)],
        "CUPTI_ACTIVITY_KIND_GRAPH_TRACE(start, end, globalPid)": [(2000, 9000, 1 << 24)],
    }
    trace = read_profiles([write_export(tmp_path / "export", tables)])
    (said,) = trace.gaps if name == "stencil" else trace.import_notes
    assert "inside 1 CUDA graph" in said and "--cuda-graph-trace=node" in said


@pytest.mark.skipif(
    pd.__version__.startswith("2."), reason="pandas 2 copies tables, which takes a fifth more"
)
def test_an_import_stays_within_its_memory_for_each_event(tmp_path):
    ranks = [Rank(rank, 2) for rank in range(2)]
    for own in ranks:
        for now in range(0, 50_000, 10):
            own.message("MPI_Recv" if (now // 10 + own.rank) % 2 else "MPI_Send", now, now + 5, 1 - own.rank)
    paths = [own.write(tmp_path) for own in ranks]
    tracemalloc.start()
    try:
        assert len(read_profiles(paths).messages) == 5000
        assert tracemalloc.get_traced_memory()[1] < 10_000 * EVENT_BYTES
    finally:
        tracemalloc.stop()


def test_the_last_of_some_ranks_is_not_called_the_last_of_all(tmp_path):
    ranks = [Rank(rank, 3) for rank in range(3)]
    for own, arrival in zip(ranks, (1000, 3000, 9000), strict=True):
        for now in range(0, 50_000, 10_000):
            own.collective("MPI_Allreduce", now + arrival, now + 9100, 24, 24)
    assert "later still" not in analyse(imported(ranks, tmp_path)).findings[0].evidence
    some = analyse(overlaptrace.load(tmp_path / "trace", ranks=[0, 1]))
    assert re.match("Rank 1 arrived late.*may have been later still", some.findings[0].evidence)
    assert "waiting for the others counts as transfer" in some.notes[0]
