"""The traced jobs: what is kept when they fail, and that they leave nothing behind."""

import dataclasses

import pytest

TRACED = ("test_blocks", "start_transfers", "landed_before_test", "tests", "start_seconds")
ISEND = "--only progress --operations isend --sizes 256KiB"


def is_only_timed(row):
    return row["alone_seconds"] > 0 and all(row[name] is None for name in TRACED)


@pytest.mark.slow
def test_a_crash_under_the_recorder_costs_one_cells_verdicts(mpich, probe, with_faults, tmp_path):
    options = "--only progress --operations isend,ibcast,ireduce --sizes 4KiB"
    found = probe(with_faults(mpich), options, {"FAULTS": "traced-dies", "TMPDIR": str(tmp_path)})
    assert [is_only_timed(row) for row in found["progress"]] == [False, True, False]
    assert found["notes"][-1] == "No verdicts for intra-node ibcast of 4 KiB: crash (SIGSEGV)."
    assert list(tmp_path.glob("overlaptrace*")) == []


def test_a_launcher_that_drops_the_recorder_gives_unknowns(mpich, probe):
    found = probe(dataclasses.replace(mpich, rank_prefix=("env", "-u", "LD_PRELOAD")), ISEND)
    assert is_only_timed(*found["progress"])
    assert "pass on LD_PRELOAD" in found["notes"][-1]


@pytest.mark.slow
def test_a_folder_that_a_host_cannot_see_gives_unknowns(two_hosts, probe, tmp_path):
    # Each rank has a mount namespace of its own.
    hide = ("sh", "-c", f'[ "$PMI_RANK" = 0 ] || mount -t tmpfs own {tmp_path}; exec "$@"', "sh")
    apart = dataclasses.replace(two_hosts, rank_prefix=(*two_hosts.rank_prefix, *hide))
    found = probe(apart, ISEND, cwd=tmp_path)
    assert is_only_timed(*found["progress"])
    assert f"node1 cannot write to {tmp_path}" in found["notes"][-1]
    assert list(tmp_path.iterdir()) == []
