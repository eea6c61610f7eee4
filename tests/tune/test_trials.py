"""What is tried and how it is judged, with made-up times."""

import random

import pytest
from analysis.test_causes import sums
from analysis.test_causes_of_waiting import blocked_send, in_turns
from support.built import Job
from support.stepped import reported
from support.threaded import ThreadedJob

from overlaptrace.mpi_settings import Setting
from overlaptrace.tune.output import as_json, as_text, job_line
from overlaptrace.tune.runs import Outcome
from overlaptrace.tune.suggestions import suggestions
from overlaptrace.tune.trials import Tuning


def tuned(factors, seed=0, noise=0.02, drift=0.0):
    """Each setting multiplies the time by its factor, or fails if that is None."""
    chance, order = random.Random(seed), []

    def launch(variables, _):
        order.append(name := "".join(variables))
        if (factor := factors.get(name, 1)) is None:
            return Outcome(1, "exit code 1")
        return Outcome(factor * chance.lognormvariate(0, noise) * (1 + drift * len(order)))

    tuning = Tuning([Setting({name: "1"}) for name in factors if name], 5)
    assert len(list(tuning.run(launch, 1, None))) <= tuning.most_runs
    return tuning, order


def test_each_verdict_and_the_best():
    tuning, order = tuned({"A": 0.9, "B": 1, "C": 3, "D": None, "E": 0.7})
    found = as_json(tuning, ["app"], False)
    assert [(*trial["settings"], trial["verdict"]) for trial in found["trials"]] == [
        *(("E", "faster"), ("A", "faster"), ("B", "same"), ("C", "slower"), ("D", "failed"))
    ]
    best = found["trials"][0]
    assert best["change_low"] < -0.3 < best["change_high"] and best["change"] == pytest.approx(-0.3, abs=0.02)
    assert (found["best"], as_text(tuning, ["app"], False).splitlines()[-1]) == ({"E": "1"}, "E=1 app")
    assert (order.count(""), order.count("B"), order.count("D")) == (5, 5, 1) and order.count("C") < 5
    assert set(order[:6]) == {"", *"ABCDE"}


@pytest.mark.parametrize(("noise", "drift"), [(0.01, 0), (0.1, 0), (0.02, 0.02)])
def test_noise_is_seldom_recommended(noise, drift):
    assert (
        sum(tuned(dict.fromkeys("ABCD", 1), seed, noise, drift)[0].best is not None for seed in range(100))
        <= 5
    )


def test_it_stops_once_the_plain_job_has_failed_twice():
    tuning, order = tuned({"": None, "A": 0.5})
    assert (tuning.plain_job_fails, tuning.best, order.count("")) == (True, None, 2)


def test_the_line_quotes_values_and_gets_them_past_the_launcher(openmpi):
    launcher = str(openmpi.mpiexec[0])
    assert (
        job_line([launcher, "-n", "2", "my app"], {"UCX_TLS": "^cma;x"})
        == f"UCX_TLS='^cma;x' {launcher} -x UCX_TLS -n 2 'my app'"
    )


@pytest.mark.parametrize(
    ("step", "period", "job", "command", "names"),
    [
        (
            blocked_send,
            9020,
            lambda: Job(2),
            "mpiexec",
            ["MPIR_CVAR_ASYNC_PROGRESS", "MPIR_CVAR_CH4_CMA_ENABLE"],
        ),
        (
            blocked_send,
            9020,
            lambda: Job(2, mpi="Open MPI v5.0.1", transport="ob1"),
            "mpiexec",
            ["OMPI_MCA_smsc", "OMPI_MCA_btl_vader_eager_limit"],
        ),
        (
            blocked_send,
            9020,
            lambda: Job(2, mpi="Open MPI v5.0.1", transport="ucx"),
            "mpiexec",
            ["UCX_TLS", "UCX_RNDV_THRESH"],
        ),
        (in_turns, 2000, lambda: ThreadedJob(2, cpus="1", host_cpus="f"), "srun", ["SLURM_CPU_BIND"] * 2),
        (sums(40), 408, lambda: Job(2), "mpiexec", []),
    ],
)
def test_the_settings_follow_from_the_findings_the_mpi_and_the_transport(
    tmp_path, step, period, job, command, names
):
    summary = reported(tmp_path, step, period, job(), 3).summary
    assert [next(iter(setting.variables)) for setting in suggestions(summary, [command, "app"])] == names
