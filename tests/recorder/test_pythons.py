"""`make test-pythons`: what the recorder reads from the interpreter, in each version that it installs."""

import dataclasses

import pytest
from gpu import test_recording as gpu
from gpu.conftest import cuda13, doubles  # noqa: F401
from recorder import test_facts, test_stacks
from support import mpis

pytestmark = pytest.mark.slow

VERSIONS = sorted(ready.parent.name for ready in (mpis.VENVS / "pythons").glob("*/.ready"))
with_a_gil = pytest.mark.parametrize("version", [own for own in VERSIONS if not own.endswith("t")])


@pytest.fixture
def python(version, monkeypatch):
    monkeypatch.setenv("MPI4PY_LIBMPI", str(mpis.VENVS / "mpich/lib/libmpi.so.12"))
    return dataclasses.replace(mpis.require("mpich"), python=mpis.VENVS / "pythons" / version / "bin/python")


@pytest.mark.parametrize("version", VERSIONS)
def test_frames(python, tmp_path):
    test_stacks.test_python_frames_follow_native_ones(python, tmp_path)


@with_a_gil
def test_pickling(python, tmp_path):
    test_facts.test_only_mpi4pys_own_pickling_is_recorded_and_it_works_as_before(python, tmp_path)


@with_a_gil
def test_the_line_of_a_gpu_sync(python, cuda13, tmp_path):  # noqa: F811
    gpu.test_a_sync_from_python_has_its_python_line_and_a_loaded_cupti_is_used(cuda13, python, tmp_path)
