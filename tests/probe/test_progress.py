"""The progress half, on MPIs whose behaviour is known."""

import pytest
from support import mpis
from support.cases import slow

from overlaptrace.probe.ranks import catalog

pytestmark = pytest.mark.alone

MIB = 2**20
ONE_CELL = "--only progress --operations persistent --sizes 8MiB"


def answers(row):
    return row["test_blocks"], row["start_transfers"], row["messages_together"]


@pytest.mark.parametrize(
    ("name", "env", "expected"),
    [
        # All four messages land in one Test, so their order cannot be seen.
        ("openmpi", {}, (True, False, None)),
        slow("mpich", {}, (True, False, False)),
        slow("mpich", {"MPIR_CVAR_CH4_CMA_ENABLE": "0"}, (False, False, False)),
        slow("openmpi", {"OMPI_MCA_smsc": "^cma"}, (False, False, True)),
        slow("intel", mpis.INTEL_FRAGMENTS, (False, False, False)),
        ("mpich", {"MPIR_CVAR_ASYNC_PROGRESS": "1"}, (False, True, None)),
    ],
    ids=["openmpi", "mpich", "mpich-fragments", "openmpi-fragments", "intel", "mpich-progress-thread"],
)
def test_known_behaviours(probe, name, env, expected):
    [row] = probe(mpis.require(name), ONE_CELL, env)["progress"]
    assert answers(row) == expected
    assert row["landed_before_test"] == (1 if row["start_transfers"] else 0)


@pytest.mark.slow
def test_default_probe_fills_every_table(mpich, probe):
    found = probe(mpich, timeout=240)
    sizes = (MIB // 4, MIB, 8 * MIB)
    assert [(row["operation"], row["bytes"]) for row in found["progress"]] == [
        (operation, size) for operation in catalog.PROGRESS_OPERATIONS for size in sizes
    ]
    assert len(found["collectives"]) == len(catalog.TIMED_COLLECTIVES) * len(sizes)
    assert len(found["support"]) == len(catalog.OPERATIONS) * len(catalog.MEMORY_KINDS)
    assert {row["scope"] for row in found["progress"] + found["links"]} == {"intra-node"}
    assert all(row["tests"] for row in found["progress"])
    assert (found["links"][0]["bytes"], found["links"][-1]["bytes"]) == (8, 8 * MIB)
    assert not any(row["start_transfers"] for row in found["progress"] if row["operation"] == "isend")


def test_eager_limit_follows_the_setting(openmpi, probe):
    env = {"OMPI_MCA_btl_sm_eager_limit": "16384"}
    [limit] = probe(openmpi, "--only progress --operations send", env)["eager_limits"]
    # The setting counts the header too.
    assert 16384 - 128 <= limit["bytes"] < 16384
    assert not limit["at_least"]


@pytest.mark.slow
def test_two_hosts_are_measured_as_a_network(two_hosts, probe):
    found = probe(two_hosts, "--only progress --operations send,isend --sizes 1MiB")
    [row] = found["progress"]
    assert {row["scope"] for row in found["progress"] + found["links"]} == {"inter-node"}
    # The message crosses into the receiver's kernel without ever reaching the buffer.
    assert (row["test_blocks"], row["start_transfers"], row["landed_before_test"]) == (False, True, 0)
    # The link's rate is a floor that no load on the machine can break.
    assert found["links"][-1]["one_way_seconds"] > 0.95 * 8 * MIB / 125e6


@pytest.mark.slow
def test_ranks_outside_the_pair_sit_out(openmpi, probe):
    options = "--only progress --operations partitioned,ialltoall --sizes 64KiB"
    found = probe(openmpi, options, ranks=3)
    assert [(row["operation"], row["ranks"]) for row in found["progress"]] == [
        ("partitioned", 2),
        ("ialltoall", 3),
    ]
    assert [row["test_blocks"] for row in found["progress"]] == [None, None]


def test_settings_are_ranked_and_one_that_breaks_a_result_comes_last(mpich, probe, with_faults):
    options = "--memory host --operations allreduce --sizes 1KiB --try FAULTS=wrong,slow --repeats 2"
    ranking = probe(with_faults(mpich), options)["ranking"]
    assert [(trial["settings"], trial["verdict"], len(trial["repeats"])) for trial in ranking] == [
        ({}, "baseline", 2),
        ({"FAULTS": "slow"}, "slower", 2),
        ({"FAULTS": "wrong"}, "failed", 0),
    ]
    assert ranking[-1]["detail"].startswith("allreduce on host memory: wrong")


def test_a_setting_that_stops_mpi_from_starting_is_ranked_as_failed(mpich, probe):
    options = (
        "--only progress --operations bcast --sizes 1KiB --try MPIR_CVAR_CH4_NETMOD=nonesuch --repeats 1"
    )
    trial = probe(mpich, options)["ranking"][-1]
    assert trial["verdict"] == "failed"
    assert trial["detail"].startswith("MPI did not start")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mpich", "openmpi", "intel", "debian-mpich", "debian-openmpi"])
def test_every_known_setting_runs(probe, name):
    options = "--memory host --operations isend,allreduce,iallreduce --sizes 256KiB --try-known --repeats 1"
    ranking = probe(mpis.require(name), options)["ranking"]
    assert len(ranking) >= 5
    assert [trial for trial in ranking if trial["verdict"] == "failed"] == []
