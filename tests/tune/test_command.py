"""`overlaptrace tune` on real jobs."""

import json
import signal
import sys

import pytest
from support import mpis
from support.causes import program
from support.processes import marked, run, start, stop

# MPI runs only under the recorder, which makes the other runs quick. Each notes what it was given.
SCRIPT = """echo "$MODE/$OPENBLAS_NUM_THREADS/$(cat)" >> runs
case $MODE in crash) echo 'it broke' >&2; exit 7;; hang) setsid sleep 600 & trap '' TERM; wait;; esac
test -z "$OVERLAPTRACE_DIR" || exec "$@"
"""


def tune(mpi, *options):
    job = ["sh", "-c", SCRIPT, "sh", *mpi.command(*mpi.build("greet.c"), ranks=1)]
    return [sys.executable, "-m", "overlaptrace", "tune", *options, "--", *job]


@pytest.mark.slow
def test_failures_and_hangs_are_marked_and_the_rest_go_on(mpich, tmp_path, monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    (tmp_path / "input").write_text("deck")
    tries = [word for mode in ("crash", "hang", "a,b") for word in ("--try", f"MODE={mode}")]
    command = tune(mpich, "--json", "--repeats", "2", "--timeout", "4s", *tries)
    done = run(["sh", "-c", 'exec "$@" < input', "sh", *command], cwd=tmp_path)
    found = {trial["settings"]["MODE"]: trial for trial in json.loads(done.stdout)["trials"]}
    assert {mode: (trial["failure"], len(trial["runs"])) for mode, trial in found.items()} == {
        "a,b": (None, 2),
        "crash": ("exit code 7", 0),
        "hang": ("ended after 4 s", 0),
    }
    assert (found["hang"]["verdict"], found["crash"]["verdict"]) == ("failed", "failed")
    assert done.stderr.startswith("This runs the job at most 17 times") and "it broke" in done.stderr
    runs = sorted((tmp_path / "runs").read_text().split())
    assert runs == [*["//deck"] * 3, *["a,b//deck"] * 2, "crash//deck", "hang//deck"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["input", "runs"]


@pytest.mark.parametrize("number", [signal.SIGINT, pytest.param(signal.SIGTERM, marks=pytest.mark.slow)])
def test_an_interrupt_keeps_the_results_and_leaves_no_process(mpich, tmp_path, number):
    # A shell's background job, such as these tests may be, inherits an ignored SIGINT.
    command = ["env", "--default-signal=INT", *tune(mpich, "--json", "--repeats", "1000", "--try", "MODE=x")]
    process = start(command, cwd=tmp_path)
    try:
        next(line for line in process.stderr if line.startswith("[4/"))
        process.send_signal(number)
        output, _ = process.communicate(timeout=30)
        assert (process.returncode, marked(process.mark)) == (128 + number, [])
    finally:
        stop(process)
    found = json.loads(output)
    assert found["interrupted"] and 2 <= len(found["trials"][0]["runs"]) < 1000


@pytest.mark.parametrize(
    ("arguments", "env", "message"),
    [
        (["--try", "NOVALUE", "--", "true"], {}, "expected NAME=VALUE"),
        (["--", "true"], {}, "the job made no MPI calls"),
        (["-o", "/", "--", "true"], {}, "/ is not empty"),
        (["--", "no-such-launcher"], {}, "cannot find"),
        (["--", "true"], {"PMI_RANK": "0", "PMI_SIZE": "2"}, "put it before the launcher"),
        (["--", "sh", "-c", "echo no deck; exit 4"], {}, "the job itself failed (exit code 4)\n    no deck"),
    ],
)
def test_a_job_that_cannot_be_tuned_is_refused_with_the_cause(arguments, env, message, tmp_path):
    done = mpis.overlaptrace("tune", *arguments, env=env, cwd=tmp_path, check=False)
    assert (done.returncode, done.stdout, list(tmp_path.iterdir())) == (2, "", [])
    assert message in done.stderr


@pytest.mark.slow
@pytest.mark.alone
def test_between_hosts_the_progress_thread_is_tried(two_hosts, tmp_path):
    job = two_hosts.command(*program(two_hosts), "large_exchange", "25")
    found = json.loads(mpis.overlaptrace("tune", "--json", "--repeats", "2", "--", *job, cwd=tmp_path).stdout)
    assert {"MPIR_CVAR_ASYNC_PROGRESS": "1"} in [
        trial["settings"] for trial in found["trials"] if trial["runs"]
    ]
