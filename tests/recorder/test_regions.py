"""Regions that C, C++ and Fortran programs mark with the files in overlaptrace/include."""

import shutil
from collections import Counter

import pytest
from recorder.tracing import STRICT, rows, unharmed
from support import mpis
from support.processes import missing, run

from overlaptrace.cli.include import FOLDER
from overlaptrace.read import load

PEDANTIC = (*STRICT, "-pedantic", "-Wconversion")


def _tool(name):
    return shutil.which(name) or missing(f"{name} is not installed")


def _assert_marked(mpi, folder, program):
    unharmed(mpi, folder, program)
    trace = load(folder)
    for rank in (0, 1):
        found = Counter(rows(trace.regions[trace.regions["rank"] == rank], "name", "depth"))
        assert found == {("each step", 0): 6, ("phase 0", 1): 3, ("phase 1", 1): 3, ("aside", 0): 200}
    phases = trace.regions.query("depth == 1").sort_values(["rank", "start_ns"])
    barriers = trace.calls.query("function == 'MPI_Barrier'")
    assert (phases["start_ns"].to_numpy() <= barriers["start_ns"].to_numpy()).all()
    assert (phases["end_ns"].to_numpy() >= barriers["end_ns"].to_numpy()).all()
    assert sum(file.read_bytes().count(b"each step") for file in folder.glob("rank0.*.otr")) == 1


@pytest.mark.parametrize(
    ("name", "compiler", "flags"),
    [
        ("mpich", "mpicc", ("-std=c99", "-fno-pie", "-no-pie")),
        ("openmpi", "mpicc", ("-O2", "-fpie", "-pie")),
        ("mpich", "mpicxx", ("-std=c++11", "-x", "c++")),
    ],
)
def test_c_and_cxx(name, compiler, flags, tmp_path):
    mpi, program = mpis.require(name), tmp_path / "program"
    _tool("g++")
    source = mpis.PROGRAMS / "regions.c"
    run([mpi.cc[0].with_name(compiler), *STRICT, *flags, "-pthread", f"-I{FOLDER}", source, "-o", program])
    _assert_marked(mpi, tmp_path / "trace", program)


@pytest.mark.parametrize(("name", "flags"), [("debian-mpich", ("-no-pie",)), ("debian-openmpi", ("-O2",))])
def test_fortran(name, flags, tmp_path):
    mpi, program = mpis.require(name), tmp_path / "program"
    _tool("gfortran")
    sources = FOLDER / "overlaptrace.F90", mpis.PROGRAMS / "regions.F90"
    run([*mpi.fortran, *PEDANTIC, "-std=f2008", "-fopenmp", *flags, *sources, "-o", program], cwd=tmp_path)
    _assert_marked(mpi, tmp_path / "trace", program)


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("gcc", ("-std=c89", "-static", "-Wl,--fatal-warnings")),
        ("gcc", ("-DOVERLAPTRACE_DISABLE",)),
        ("g++", ("-std=c++98", "-Wold-style-cast", "-Weffc++")),
        ("gfortran", ("-static", "-fcheck=all")),
        ("gfortran", ("-fdefault-integer-8", "-DOVERLAPTRACE_DISABLE")),
    ],
)
def test_a_program_needs_no_library_not_even_libdl(compiler, flags, tmp_path):
    if compiler == "gfortran":
        sources = [FOLDER / "overlaptrace.F90", tmp_path / "main.f90"]
        text = 'use overlaptrace\ncall overlaptrace_begin("a")\ncall overlaptrace_end()\nend\n'
    else:
        sources = [tmp_path / "main.c"]
        body = 'overlaptrace_begin("a"); overlaptrace_end(); return 0;'
        text = f'#include "overlaptrace.h"\nint main(void) {{ {body} }}\n'
    sources[-1].write_text(text)
    run([_tool(compiler), *PEDANTIC, *flags, f"-I{FOLDER}", *sources, "-o", "main"], cwd=tmp_path)
    assert run([tmp_path / "main"]).stderr == ""
    assert "dlsym" not in run(["nm", "--undefined-only", tmp_path / "main"]).stdout


def test_the_command_names_the_folder_and_copies_a_file(tmp_path):
    assert mpis.overlaptrace("include").stdout == f"{FOLDER}\n"
    mpis.overlaptrace("include", "Fortran", cwd=tmp_path)
    assert (tmp_path / "overlaptrace.F90").read_text() == (FOLDER / "overlaptrace.F90").read_text()
