"""Every variant of every sample gives the right answer, and would notice a wrong one."""

import itertools
import re
from pathlib import Path

import pytest
from support.mpis import SAMPLES

pytestmark = pytest.mark.slow_on_openmpi

HERE = Path(__file__).parent
FAKE_GPU = {"PYTHONPATH": str(HERE / "fake_gpu")}


def combinations(common, **options):
    flags = ([f"--{name.replace('_', '-')} {value}" for value in values] for name, values in options.items())
    return [" ".join((common, *chosen)) for chosen in itertools.product(*flags)]


def runs_of(sample, ranks):
    return {
        "halo3d.py": combinations(
            "--steps 3 --shape 5 40 36",
            variant=("chain", "post-wait", "persistent", "test-after-start", "polling"),
        ),
        "reductions.py": combinations(
            "--steps 2 --count 5000 --work 3",
            variant=("wait", "polling", "thread"),
            operation=("ireduce", "iallreduce", "ibcast"),
        ),
        "search_exchange.py": combinations(
            "--steps 2 --queries 5000", variant=("wait-at-once", "overlapped"), structs=("type", "bytes")
        ),
        "two_level_bcast.py": [
            "--steps 2 --count 5000",
            *combinations(
                "--steps 2 --count 5000",
                variant=("extra-hop", "root-in-group"),
                ranks_per_node=(1, 2),
                root=sorted({0, 1, ranks - 1}),
            ),
        ],
        "allreduce.py": combinations(
            "--steps 2 --count 5000",
            variant=("reduce-bcast", "recursive-doubling", "allgather-fixed", "allgather-rotated"),
        ),
    }[sample]


WITH_GPU = ("halo3d.py", "reductions.py", "search_exchange.py")
ALL = (*WITH_GPU, "two_level_bcast.py", "allreduce.py")


def assert_all_correct(mpi, runs, ranks, env=None):
    """`runs` are pairs of a sample and its arguments."""
    words = [word for sample, arguments in runs for word in (SAMPLES / sample, arguments)]
    # With more ranks than cores, a spinning MPICH rank keeps the core from the one that it waits for.
    env = {"MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1"} | (env or {})
    done = mpi.run(
        mpi.python, "-m", "mpi4py", HERE / "run_many.py", *words, ranks=ranks, env=env, timeout=240
    )
    lines = done.stdout.splitlines()
    assert [line.rpartition(" ")[2] for line in lines] == ["correct"] * len(runs), done.stdout
    return lines


@pytest.mark.parametrize("ranks", [2, 3, 4])
def test_every_variant_is_correct(mpi, ranks):
    assert_all_correct(mpi, [(sample, run) for sample in ALL for run in runs_of(sample, ranks)], ranks)


@pytest.mark.parametrize("memory", ["staged", "gpu-aware"])
def test_every_variant_is_correct_with_cupy_buffers(mpi, memory):
    # Under "staged", MPI would crash if it were handed a device buffer.
    env = FAKE_GPU | ({"FAKE_CUPY_AWARE_MPI": "1"} if memory == "gpu-aware" else {})
    runs = [(sample, f"{run} --memory {memory}") for sample in WITH_GPU for run in runs_of(sample, 2)]
    assert_all_correct(mpi, runs, ranks=2, env=env)


@pytest.mark.parametrize("sample", WITH_GPU)
def test_gpu_aware_hands_mpi_the_device_buffer(mpich, sample):
    arguments = [*runs_of(sample, 2)[0].split(), "--memory", "gpu-aware"]
    done = mpich.run(mpich.python, SAMPLES / sample, *arguments, env=FAKE_GPU, check=False, timeout=30)
    assert done.returncode != 0
    assert re.search(r"Segmentation fault|MPI\.Exception", done.stdout + done.stderr)


def test_halo_is_correct_when_split_along_all_three_axes(openmpi):
    runs = [("halo3d.py", f"--steps 2 --shape 3 4 5 --variant {variant}") for variant in ("chain", "polling")]
    assert_all_correct(openmpi, runs, ranks=8)


def test_allreduce_reports_a_buffer_for_each_peer_and_equal_bits(openmpi):
    lines = assert_all_correct(
        openmpi, [("allreduce.py", run) for run in runs_of("allreduce.py", 5)], ranks=5
    )
    extra = [re.search(r"([\d,]+) extra bytes", line)[1] for line in lines]
    assert extra == ["40,000", "40,000", "160,000", "160,000"]
    assert all("the same bits on all ranks" in line for line in lines)


@pytest.mark.parametrize(
    ("sample", "arguments"),
    [
        ("halo3d.py", "--shape 5 40 36 --variant post-wait"),
        ("reductions.py", "--count 5000 --work 1"),
        ("search_exchange.py", "--queries 5000"),
        ("two_level_bcast.py", "--count 5000"),
        ("allreduce.py", "--count 5000 --variant reduce-bcast"),
    ],
)
def test_a_spoiled_message_is_reported(openmpi, sample, arguments):
    [library] = openmpi.build(HERE / "corrupt.c", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror")
    program = ["env", f"LD_PRELOAD={library}", openmpi.python, SAMPLES / sample]
    done = openmpi.run(*program, "--steps", "2", *arguments.split(), check=False)
    assert (done.returncode, done.stdout.split()[-1]) == (1, "WRONG")


@pytest.mark.parametrize("sample", ALL)
def test_help_and_complaints_are_printed_once(mpich, sample):
    helped = mpich.run(mpich.python, SAMPLES / sample, "--help")
    assert helped.stdout.count("usage:") == 1
    refused = mpich.run(mpich.python, SAMPLES / sample, "--steps", "0", check=False)
    assert refused.returncode == 2
    assert refused.stderr.count("must be 1 or more") + refused.stderr.count("--steps 1 or more") == 1
