"""Point-to-point hard cases, on every MPI."""

import pytest
from recorder.tracing import (
    EVERY_MPI,
    both_ways,
    build,
    calls,
    line_of,
    messages,
    operations,
    rows,
    unharmed,
)
from support import mpis

from overlaptrace.analysis import analyse
from overlaptrace.read import load

pytestmark = pytest.mark.alone


@pytest.fixture(scope="module", params=EVERY_MPI)
def trace(request, tmp_path_factory):
    mpi, folder = mpis.require(request.param), tmp_path_factory.mktemp("messages")
    unharmed(mpi, folder, *build(mpi, "messages.c"))
    return load(folder)


def test_nothing_is_left_open_or_unmatched(trace):
    assert trace.gaps == ()
    assert "pending" not in set(trace.operations["state"])
    totals = analyse(trace).messages
    assert (totals["unmatched"], totals["received_before_sent"]) == (0, 0)


def test_every_send_mode(trace):
    assert messages(trace, "send_modes") == both_ways(*((tag, 4 * tag + 4) for tag in range(8)))
    sites = calls(trace).set_index("function")["label"]
    assert set(sites["MPI_Irsend"]) == {line_of("messages.c", "MPI_Irsend")}


def test_every_completion_form(trace):
    assert messages(trace, "completion_forms") == both_ways(*((tag, 4 * tag + 4) for tag in range(7)))
    forms = ["Wait", "Waitany", "Waitsome", "Test", "Testany", "Testsome", "Testall"]
    ends = operations(trace, "completion_forms").query("kind != 'collective'")
    assert set(rows(ends, "tag", "completed_by")) == {(tag, f"MPI_{form}") for tag, form in enumerate(forms)}


def test_wildcards_get_the_true_source_tag_and_size(trace):
    assert messages(trace, "wildcards") == [(1, 0, 68, 20), (1, 0, 69, 16), (1, 0, 70, 12)]


def test_sends_that_share_a_handle_each_complete_once(trace):
    sends = operations(trace, "shared_handle").query("kind == 'send'")
    assert set(sends["completed_by"]) == {"MPI_Wait"}
    assert sends["complete_call"].nunique() == len(sends) == 80


def test_copies_of_a_shared_handle_complete_the_oldest_sends(trace):
    sends = operations(trace, "copied_handles", rank=0).query("kind == 'send'")
    assert sends.groupby("complete_call")["tag"].agg(list).tolist() == [[0, 1], [2, 3]]


def test_each_wait_completes_its_own_batch(trace):
    table = operations(trace, "post_one_of_many", rank=0)
    assert set(table["bytes"]) == {4}
    tags = table.groupby("complete_call")["tag"].agg(list).tolist()
    assert tags[:4] == [[i // 2 for i in range(count)] for count in (2, 20, 64, 160)]
    assert tags[4:] == [[0, 0], [1, 1], [1, 1], [0, 0], [0, 1], [0, 1]]


def test_the_null_process_gets_no_message(trace):
    assert rows(operations(trace, "null_process"), "rank", "kind") == [(0, "send"), (1, "receive")]
    assert messages(trace, "null_process") == [(0, 1, 0, 8)]


def test_a_cancelled_receive_takes_no_message(trace):
    cancelled = operations(trace, "cancelled_receive").query("function == 'MPI_Irecv'")
    assert rows(cancelled, "state", "partner", "bytes") == [("cancelled", -1, 0)] * 2
    assert messages(trace, "cancelled_receive") == both_ways((5, 8))


def test_a_freed_send_is_closed_and_matched(trace):
    assert operations(trace, "freed_send").query("kind == 'send'")["state"].tolist() == ["freed"] * 2
    assert messages(trace, "freed_send") == both_ways((6, 12))


def test_handles_freed_before_the_wait(trace):
    assert messages(trace, "reused_handles") == both_ways((0, 12), (1, 16))


def test_matched_messages_received_out_of_order(trace):
    assert messages(trace, "matched_probes") == [(0, 1, 8, 4), (0, 1, 8, 8)]


def test_a_request_seen_complete_ends_there(trace):
    receives = operations(trace, "peeked_request").query("kind == 'receive'")
    assert rows(receives, "completed_by", "bytes") == [("MPI_Request_get_status", 20)] * 2


def test_refused_calls_move_nothing(trace):
    assert operations(trace, "refused_calls")["state"].tolist() == ["failed"] * 8


def test_a_truncated_receive_consumes_its_message(trace):
    receives = operations(trace, "truncated_receives", rank=1)
    assert trace.operations["bytes"][receives["partner"]].tolist() == [16, 20, 24, 28]


def test_ignored_arguments_are_not_read(trace):
    root, leaf = (rows(operations(trace, "ignored_arguments", r), "bytes", "bytes_received") for r in (0, 1))
    assert root == [(12, 24), (4, 12), (12, 4), (20, 40), (16, 16)]
    assert leaf == [(12, 0), (8, 0), (0, 8), (20, 40), (16, 16)]


def test_large_count_forms_are_the_plain_calls(trace):
    if trace.ranks["mpi"][0].startswith("Open MPI"):
        assert operations(trace, "large_counts").empty  # it has no such forms
        return
    assert messages(trace, "large_counts") == both_ways((11, 24), (12, 28))
    assert set(operations(trace, "large_counts")["function"]) == {"MPI_Irecv", "MPI_Isend", "MPI_Send"}
