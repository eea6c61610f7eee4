"""Programs that reach MPI, or leave it, by unusual ways."""

import os

import pytest
from recorder.tracing import EVERY_MPI, STRICT, both_ways, build, counts, messages, recorded, unharmed
from support import mpis
from support.processes import run

from overlaptrace.analysis import analyse
from overlaptrace.read import load

unsanitized = pytest.mark.skipif(
    "RECORDER_PRELOAD" in os.environ, reason="the sanitizers support neither RTLD_DEEPBIND nor swapcontext"
)


@unsanitized
@pytest.mark.parametrize("how", ["rising", "falling", "carved", "moving"])
def test_user_level_threads_that_switch_inside_a_call(mpi, how, tmp_path):
    unharmed(mpi, tmp_path, *build(mpi, "fibers.c"), how)
    trace = analyse(load(tmp_path)).trace
    assert messages(trace) == both_ways(*[(0, 4), (1, 8)] * 50)
    assert counts(trace)["MPI_Waitall"] == 200
    assert trace.gaps == (
        "User-level threads switched inside MPI calls on ranks 0-1, and when each one ran is unknown.",
    )


@unsanitized
@pytest.mark.parametrize("binding", ["now", "lazy"])
@pytest.mark.parametrize("host_has_mpi", [True, False])
def test_a_plugin_opened_with_deepbind(mpi, host_has_mpi, binding, tmp_path):
    (plugin,) = build(mpi, "plugin.c", "-shared", "-fPIC")
    compiler = (*mpi.cc, "-DWITH_MPI") if host_has_mpi else ("cc",)
    run([*compiler, *STRICT, mpis.PROGRAMS / "plugin_host.c", "-o", tmp_path / "host", "-ldl"])
    unharmed(mpi, tmp_path, tmp_path / "host", plugin, binding)
    trace = load(tmp_path)
    assert (trace.complete, counts(trace)["MPI_Allreduce"]) == (True, 20)


@pytest.mark.parametrize("name", EVERY_MPI)
def test_a_truncated_receive_ends_as_it_does_untraced(name, tmp_path):
    mpi = mpis.require(name)
    program = build(mpi, "truncated.c")
    unharmed(mpi, tmp_path / "returns", *program, "returns")
    plain, traced = (
        mpi.run(*command, "fatal", check=False)
        for command in (program, recorded(tmp_path / "fatal", *program))
    )
    assert bool(plain.returncode) == bool(traced.returncode)


PROBES_ANOTHER = """import _ctypes, ctypes, sys
other = ctypes.CDLL(sys.argv[1])
other.MPI_Get_library_version(ctypes.create_string_buffer(8192), ctypes.byref(ctypes.c_int()))
_ctypes.dlclose(other._handle)
from mpi4py import MPI
print(MPI.COMM_WORLD.allreduce(1))
"""


@unsanitized
def test_a_program_that_asks_one_mpi_its_version_and_then_uses_another(mpich, tmp_path):
    unharmed(
        mpich, tmp_path, mpich.python, "-c", PROBES_ANOTHER, mpis.VENVS / "mpich/lib/libmpi_abi.so.1", ranks=1
    )
    assert load(tmp_path).complete
