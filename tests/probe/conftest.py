import dataclasses
import json
from pathlib import Path

import pytest
from support.mpis import overlaptrace


@pytest.fixture
def probe():
    """Runs `overlaptrace probe --json OPTIONS` under an MPI's launcher, and gives what it printed."""

    def run(mpi, options="", env=None, ranks=2, timeout=120, cwd=None):
        arguments = ["probe", "--json", *options.split(), "--", *mpi.command(ranks=ranks)]
        return json.loads(
            overlaptrace(*arguments, env=mpi.env | (env or {}), timeout=timeout, cwd=cwd).stdout
        )

    return run


@pytest.fixture
def with_faults():
    """The MPI with faults.c preloaded into its ranks."""

    def preload(mpi):
        flags = ("-shared", "-fPIC", "-Wall", "-Wextra", "-Werror")
        [library] = mpi.build(Path(__file__).with_name("faults.c"), *flags)
        # Behind the recorder, in the jobs that have it.
        prefix = ("sh", "-c", f'LD_PRELOAD="$LD_PRELOAD {library}" exec "$@"', "sh")
        return dataclasses.replace(mpi, rank_prefix=prefix)

    return preload
