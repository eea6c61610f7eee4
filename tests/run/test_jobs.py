"""Several launches under one `run`, as in a batch script."""

import json
import shlex

import pytest
from support import mpis

import overlaptrace


@pytest.fixture(scope="module", params=["mpich", "openmpi"])
def folder(request, tmp_path_factory):
    mpi, folder = mpis.require(request.param), tmp_path_factory.mktemp("jobs")
    steady, long_run = mpi.build("steady.c"), mpi.build("long_run.c")
    launches = [
        mpi.command(*long_run, 10, "plain"),
        mpi.command(*steady, 10, ranks=1),  # it sleeps for 50 ms
        mpi.command(*long_run, 20, "plain"),
    ]
    script = " && ".join(map(shlex.join, launches))
    mpis.overlaptrace("run", "-o", folder, "--no-report", "--", "sh", "-c", script, env=mpi.env)
    return folder


def report(folder, *flags):
    return json.loads(mpis.overlaptrace("report", folder, "--json", *flags).stdout)


def test_the_longest_is_reported_and_the_others_are_listed(folder):
    found = report(folder)
    assert [(job["number"], job["program"], job["ranks"]) for job in found["jobs"]] == [
        (1, "long_run", 2),
        (2, "steady", 1),
        (3, "long_run", 2),
    ]
    longest = max(found["jobs"], key=lambda job: job["seconds"])
    assert (found["job"], len(found["ranks"]), found["complete"]) == (
        longest["number"],
        longest["ranks"],
        True,
    )
    assert found["jobs"][1]["seconds"] >= 0.05
    assert "--job chooses another" in found["notes"][0]


@pytest.mark.slow_on_openmpi
def test_each_can_be_chosen(folder):
    assert [report(folder, "--job", job)["calls"]["MPI_Allreduce"]["count"] for job in (1, 3)] == [20, 40]
    assert overlaptrace.load(folder, job=2).command == "steady"
    done = mpis.overlaptrace("check", folder, "--max-exposed", "50%", "--job", 4, check=False)
    assert (done.returncode, "has 3 jobs, so there is no job 4" in done.stderr) == (2, True)


@pytest.mark.slow
def test_a_baseline_is_of_the_chosen_job(folder, tmp_path):
    mpis.overlaptrace("baseline", folder, "--job", 3, "-o", tmp_path / "baseline.json")
    assert '"long_run"' in (tmp_path / "baseline.json").read_text()
    done = mpis.overlaptrace("check", folder, "--baseline", tmp_path / "baseline.json", check=False)
    assert "The baseline differs" not in done.stdout + done.stderr
