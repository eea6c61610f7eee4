"""A cell's row from a built trace, whose times are exact."""

import pytest
from support.built import MIB, Job

from overlaptrace.probe import verdicts

CELL = {"start_site": "start", "test_site": "test"}
FIRST, SECOND, ALL, NOTHING = range(8), range(8, 16), range(16), ()


def row(folder, before_test, *in_tests, watch="read", cell=CELL):
    """Three steps of two messages. Each look gives the words of each message that have landed since."""
    job = Job(2, watch=watch)
    for step, site in enumerate(["start"] * 3 + ["test"] * 3):
        at, line = 10_000 * step + 10, [(site, 1, "<lambda>")]
        receives = [job[1].irecv(at + 5 * tag, 0, MIB, took=2, tag=tag, line=line) for tag in range(2)]
        sends = [job[0].isend(at + 100 + 5 * tag, 1, MIB, tag=tag) for tag in range(2)]
        job[0].wait(at + 6000, 1000, sends)
        looks = [(at + 20, at + 6000, before_test)]
        for number, look in enumerate(in_tests):
            start = at + 6000 + 201 * number
            job[1].test(start, 200, receives if number == len(in_tests) - 1 else (), line=2)
            looks.append((start, start + 200, look))
        for since, seen, look in looks if watch == "read" else ():
            for receive, words in zip(receives, look, strict=True):
                if words:
                    job[1].landed(receive, since, seen, words)
    return verdicts.of_cell(job.analyse(folder, end=60_000), cell)


def test_messages_that_each_take_a_test(tmp_path):
    assert row(tmp_path, (NOTHING, NOTHING), (ALL, NOTHING), (NOTHING, ALL)) == {
        "test_blocks": True,
        "start_transfers": False,
        "messages_together": False,
        "landed_before_test": 0,
        "tests": 2,
        "longest_test_seconds": pytest.approx(200e-6),
        "start_seconds": pytest.approx(4e-6),
    }


@pytest.mark.parametrize(
    ("looks", "expected"),
    [
        ([(NOTHING, NOTHING), (FIRST, FIRST), (SECOND, SECOND)], (False, False, True, 0)),
        ([(NOTHING, NOTHING), (ALL, ALL)], (True, False, None, 0)),
        ([(ALL, ALL), (NOTHING, NOTHING)], (False, True, None, 1)),
        ([(FIRST, NOTHING), (SECOND, FIRST), (NOTHING, SECOND)], (False, False, False, 0.25)),
    ],
    ids=["side-by-side", "all-in-one-test", "in-the-background", "a-pipeline"],
)
def test_ways_of_landing(tmp_path, looks, expected):
    found = row(tmp_path, *looks)
    names = ("test_blocks", "start_transfers", "messages_together", "landed_before_test")
    assert tuple(found[name] for name in names) == expected


def test_unwatched_buffers_give_no_figures_of_landing(tmp_path):
    found = row(tmp_path, (NOTHING, NOTHING), (ALL, ALL), watch="off")
    assert found["tests"] == 1
    assert not found.keys() & {"messages_together", "landed_before_test"}


def test_a_cell_that_the_trace_lacks_gets_nothing(tmp_path):
    assert row(tmp_path, (NOTHING, NOTHING), (ALL, ALL), cell=CELL | {"test_site": "other"}) == {}
