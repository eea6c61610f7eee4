"""What the recorder exports, and what a program finds when it looks for functions."""

import re
import subprocess
from pathlib import Path

import pytest
from recorder.tracing import EVERY_MPI, STRICT, build, own_lines, recorded, unharmed
from support import mpis
from support.processes import run

from overlaptrace.errors import TraceError
from overlaptrace.read import load
from overlaptrace.resources import recorder_library


def exports(library):
    listing = run(["nm", "--dynamic", "--defined-only", library]).stdout
    return set(re.findall(r" [TWi] (\w+)", listing))


def library_of(mpi):
    (program,) = build(mpi, "habits.c")
    listing = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
    return Path(re.search(r"libmpi(ch|_abi)?\.so\S* => (\S+)", listing)[2])


def without_mpi(source, folder, *flags):
    run(["cc", *STRICT, mpis.PROGRAMS / source, "-o", (output := folder / Path(source).stem), *flags])
    return output


def documented_as_unwrapped():
    """The names in the first column of the manual's table, where * stands for anything."""
    section = (
        (mpis.ROOT / "docs/recorder.md").read_text().split("## Unwrapped functions")[1].split("\n## ")[0]
    )
    names = re.findall(r"`(MPI_[\w*]+)`", "".join(re.findall(r"^\|[^|]*", section, re.MULTILINE)))
    return re.compile("|".join(name.replace("*", ".*") for name in names))


@pytest.mark.parametrize("name", EVERY_MPI)
def test_each_function_of_the_mpi_is_wrapped_or_documented(name):
    ours, unwrapped = exports(recorder_library()), documented_as_unwrapped()
    # Upper-case names are Fortran's, or predefined callbacks.
    theirs = {f for f in exports(library_of(mpis.require(name))) if re.match("MPI_.*[a-z]", f)}
    assert len(theirs) > 400
    left = {f for f in theirs - ours if not unwrapped.fullmatch(f)}
    assert left == set()
    assert {function for function in ours if unwrapped.fullmatch(function)} == set()
    assert {f"P{function}" for function in theirs & ours} <= ours


def test_the_recorder_needs_only_libc():
    needed = re.findall(r"NEEDED\s+(\S+)", run(["objdump", "-p", recorder_library()]).stdout)
    assert all(name.startswith(("libc.", "libdl.", "libpthread.", "ld-")) for name in needed)


@pytest.mark.parametrize("name", ["mpich", "openmpi", "debian-openmpi"])
def test_a_program_gains_no_function_that_its_mpi_lacks(name, tmp_path):
    mpi = mpis.require(name)
    library = library_of(mpi)
    linked = ("-Wl,--no-as-needed", library, f"-Wl,-rpath,{library.parent}", "-ldl")
    done = unharmed(mpi, tmp_path, without_mpi("lookups.c", tmp_path, *linked), ranks=1)
    assert f"weak 1 {int(name == 'mpich')}" in done.stdout
    assert load(tmp_path).complete


def test_a_program_with_no_mpi_is_said_to_make_no_calls(mpi, tmp_path):
    program = [without_mpi("lookups.c", tmp_path, "-ldl")]
    assert mpi.trace(tmp_path / "trace", *program, ranks=1).stdout == mpi.run(*program, ranks=1).stdout
    with pytest.raises(TraceError, match="no MPI calls seen"):
        load(tmp_path / "trace")


def test_functions_from_dlsym_on_mpis_own_handle_are_recorded(mpi, tmp_path):
    unharmed(mpi, tmp_path / "trace", without_mpi("lookups.c", tmp_path, "-ldl"), library_of(mpi), ranks=1)
    trace = load(tmp_path / "trace")
    assert trace.complete
    assert {"MPI_Init", "MPI_Finalize"} <= set(trace.calls["function"])


def test_an_unknown_mpi_runs_untraced_with_one_line(tmp_path):
    stub = without_mpi("stub_mpi.c", tmp_path, "-shared", "-fPIC")
    program = without_mpi("lookups.c", tmp_path, "-Wl,--no-as-needed", stub, "-ldl")
    done = run(recorded(tmp_path, program))
    assert done.stdout == run([program]).stdout
    assert "stub ended" in done.stdout
    (line,) = own_lines(done.stderr)
    assert str(stub) in line
    assert "untraced" in line
    assert not list(tmp_path.glob("*.otr"))
