"""The kernel's counts of MPI's TCP bytes, and what the interfaces report."""

import pytest
from recorder.tracing import build, recorded, trace_of
from support import mpis

from overlaptrace.read import load

STEPS, MESSAGE_BYTES = 20, 4 * 8192


@pytest.mark.parametrize("name", ["mpich", "openmpi"])
def test_every_byte_between_hosts_is_counted_once(name, tmp_path):
    mpi = mpis.two_hosts("1gbit", name)
    trace = trace_of(mpi, tmp_path, *build(mpi, "held.c"), "pipeline", STEPS)
    payload = STEPS * 4 * MESSAGE_BYTES
    for _, looks in trace.wire.groupby("rank"):
        assert payload <= looks["bytes_received"].sum() < 1.02 * payload
        assert looks["bytes_sent"].sum() >= payload - MESSAGE_BYTES
        assert (looks["start_ns"].to_numpy()[1:] >= looks["end_ns"].to_numpy()[:-1]).all()
    assert trace.wire["rank"].unique().tolist() == [0, 1]
    assert trace.ranks["interface_megabits"].tolist() == [10_000] * 2  # what a veth says
    assert (trace.ranks["round_trip_ns"] >= 0).all()


def test_tcp_within_a_host_is_not_looked_at(openmpi, tmp_path):
    over_tcp = {"OMPI_MCA_btl": "tcp,self", "OMPI_MCA_pml": "ob1", "OMPI_MCA_btl_tcp_if_include": "lo"}
    assert trace_of(openmpi, tmp_path, *build(openmpi, "held.c"), "pipeline", STEPS, env=over_tcp).wire.empty


def test_the_rates_of_the_active_rdma_ports_are_added_up(mpich, tmp_path):
    """On a stand-in for the kernel's files."""
    mpis.require_namespaces()
    ports = {"a/ports/1": ("4: ACTIVE", 200), "a/ports/2": ("1: DOWN", 10), "b/ports/1": ("4: ACTIVE", 100)}
    for name, (state, gigabits) in ports.items():
        (port := tmp_path / "class/infiniband" / name).mkdir(parents=True)
        (port / "state").write_text(f"{state}\n")
        (port / "rate").write_text(f"{gigabits} Gb/sec (4X HDR)\n")
    script = 'mount --bind "$0" /sys/class && mount -t tmpfs none /dev && mkdir /dev/infiniband /dev/shm'
    script += ' && mknod /dev/null c 1 3 && exec "$@" 99>/dev/infiniband/uverbs0'
    program = recorded(tmp_path, *build(mpich, "held.c"), "blocking", 1)
    mpich.run("unshare", "--mount", "bash", "-c", script, tmp_path / "class", *program, ranks=1)
    assert load(tmp_path).ranks[["rdma", "interface_megabits"]].values.tolist() == [[True, 300_000]]


def test_many_small_messages_are_looked_at_too(two_hosts, tmp_path):
    trace = trace_of(two_hosts, tmp_path, *build(two_hosts, "held.c"), "small_messages", STEPS)
    assert (trace.wire.groupby("rank").size() >= STEPS / 2).tolist() == [True, True]
