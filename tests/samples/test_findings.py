"""Traced, a faulty variant yields the finding that its header names, and the mended one does not."""

import os
import re

import pytest
from support import mpis
from support.cases import slow
from support.mpis import SAMPLES

import overlaptrace
from overlaptrace.analysis import analyse

pytestmark = [pytest.mark.alone, pytest.mark.slow_on_openmpi]

# Faces and buffers of 8 MiB are more than the sockets hold, and take 70 ms on the link.
BETWEEN_HOSTS = {
    "halo3d.py": "--shape 16 1024 1024 --steps 4",
    "reductions.py": "--work 2000 --steps 4",
}


def named_findings(sample):
    """Faulty variant -> its finding, as the sample's header has them."""
    return dict(
        re.findall(r"^  ([\w-]+) .* Faulty: ([\w-]+)\.$", (SAMPLES / sample).read_text(), re.MULTILINE)
    )


@pytest.fixture
def traced(tmp_path):
    def run(mpi, sample, variant, arguments="", ranks=2):
        program = [mpi.python, SAMPLES / sample, "--variant", variant, *arguments.split()]
        assert mpi.trace(tmp_path / variant, *program, ranks=ranks).stdout.endswith("correct\n")
        return overlaptrace.load(tmp_path / variant)

    return run


def check_findings(trace, sample, variant):
    named = named_findings(sample)
    found = {finding.kind for finding in analyse(trace).findings}
    if variant in named:
        assert named[variant] in found
    else:
        assert re.search(rf"^  {variant} .* Mended\.$", (SAMPLES / sample).read_text(), re.MULTILINE)
        assert named
        assert found.isdisjoint(named.values())


@pytest.mark.parametrize(
    ("sample", "variant"),
    [
        ("halo3d.py", "chain"),
        ("halo3d.py", "post-wait"),
        ("halo3d.py", "persistent"),
        ("reductions.py", "wait"),
        ("reductions.py", "thread"),
        ("search_exchange.py", "wait-at-once"),
        ("search_exchange.py", "overlapped"),
    ],
)
def test_on_one_host(traced, mpi, sample, variant):
    check_findings(traced(mpi, sample, variant, "--steps 12"), sample, variant)


@pytest.mark.parametrize(
    ("sample", "variant", "more"),
    [
        slow("halo3d.py", "chain", ""),
        slow("halo3d.py", "post-wait", ""),
        slow("halo3d.py", "persistent", ""),
        ("halo3d.py", "test-after-start", ""),
        slow("halo3d.py", "polling", ""),
        slow("reductions.py", "wait", "--operation iallreduce"),
        ("reductions.py", "polling", "--operation iallreduce"),
        *(
            slow("reductions.py", variant, f"--operation {operation}")
            for operation in ("ireduce", "ibcast")
            for variant in ("wait", "polling")
        ),
    ],
)
@pytest.mark.slow
def test_on_two_hosts(traced, two_hosts, sample, variant, more):
    check_findings(traced(two_hosts, sample, variant, f"{BETWEEN_HOSTS[sample]} {more}"), sample, variant)


@pytest.mark.slow
def test_polling_is_not_blamed_where_the_link_takes_longer_than_the_work(traced):
    trace = traced(mpis.two_hosts("300mbit"), "halo3d.py", "polling", BETWEEN_HOSTS["halo3d.py"])
    check_findings(trace, "halo3d.py", "polling")


@pytest.mark.parametrize(
    ("variant", "first_peers"), [("allgather-fixed", [1, 0, 0, 0]), ("allgather-rotated", [1, 2, 3, 0])]
)
def test_peer_order_of_the_allgather(traced, mpi, variant, first_peers):
    trace = traced(mpi, "allreduce.py", variant, "--steps 2 --count 999", ranks=4)
    assert trace.messages.sort_values("sent_ns").groupby("sender")["receiver"].first().tolist() == first_peers


@pytest.mark.slow
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 4, reason="sends pile up on a rank that has no core")
@pytest.mark.parametrize("variant", ["allgather-fixed", "allgather-rotated"])
def test_incast(traced, mpi, variant):
    check_findings(traced(mpi, "allreduce.py", variant, "--steps 60", ranks=4), "allreduce.py", variant)


@pytest.mark.parametrize(("variant", "hops"), [("extra-hop", [(3, 2)] * 3), ("root-in-group", [])])
def test_only_the_extra_hop_sends_the_data_to_the_leader(traced, mpi, variant, hops):
    trace = traced(mpi, "two_level_bcast.py", variant, "--ranks-per-node 2 --root 3 --count 999 --steps 3", 4)
    data = trace.messages.query("bytes == 999 * 8")
    assert list(zip(data["sender"], data["receiver"], strict=True)) == hops
