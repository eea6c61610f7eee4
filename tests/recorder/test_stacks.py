"""Each call has its true stack, and no frame has a wrong name."""

import os

import pytest
from recorder.tracing import line_of, recorded, trace_of
from support import mpis
from support.processes import run

from overlaptrace.read import load

SOURCE = mpis.PROGRAMS / "layers.c"
PACKAGE = """
def exchange(comm, tag):
    comm.Sendrecv(bytearray(4), 0, tag, bytearray(4), 0, tag)
"""


def library_in(mpi, prefix, *flags):
    """Installed, as the mark of a prefix shows."""
    (prefix / "lib/pkgconfig").mkdir(parents=True)
    library = prefix / "lib/libsolver.so"
    run(
        [
            *mpi.cc,
            "-O2",
            "-fno-toplevel-reorder",
            "-DLIBRARY",
            "-shared",
            "-fPIC",
            *flags,
            SOURCE,
            "-o",
            library,
        ]
    )
    return library


def program_in(mpi, folder, library, *flags):
    run([*mpi.cc, "-g", *flags, SOURCE, library, "-o", folder / "layers"])
    return folder / "layers"


def sends(trace):
    """The tag of each, with its stack and the user's frame."""
    rows = trace.operations.query("kind == 'send'")
    sites = trace.sites.iloc[trace.calls["site"].to_numpy()[rows["post_call"]]]
    return [
        (tag, stack, stack[own])
        for tag, stack, own in zip(rows["tag"], sites["stack"], sites["user_frame"], strict=True)
    ]


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_every_path_to_one_call_has_its_own_stack(mpi, tmp_path, level):
    program = program_in(mpi, tmp_path, library_in(mpi, tmp_path / "prefix", "-s"), level)
    found = sends(trace_of(mpi, tmp_path / "trace", program, ranks=1))
    assert len(found) == 7 * 40
    for tag, stack, own in found:
        assert [frame.line for frame in stack if frame.function == "main"] == [tag]
        # The function that calls MPI has no symbol, and lies just after one that has.
        assert stack[0].label.startswith("libsolver.so+0x") and not stack[0].function
        assert stack[1].function == "solver_step"
        assert own == stack[2] and own.file == str(SOURCE)
    depths = [sum(frame.function == "recursive" for frame in stack) for _, stack, _ in found[2::7]]
    assert depths == [1 + n % 4 for n in range(40)]


def test_a_separate_debug_file_gives_the_lines(mpich, tmp_path):
    library = library_in(mpich, tmp_path / "prefix", "-g")
    debug = library.with_suffix(".debug")
    run(["objcopy", "--only-keep-debug", library, debug])
    run(["objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", library])
    trace = trace_of(mpich, tmp_path / "trace", program_in(mpich, tmp_path, library, "-O2"), ranks=1)
    _, stack, own = sends(trace)[0]
    assert (stack[0].function, stack[0].file) == ("exchange", str(SOURCE))
    assert own.label == line_of("layers.c", "/* first */")


def test_a_program_that_was_rebuilt_before_the_first_reading_gets_no_names(mpich, tmp_path):
    library = library_in(mpich, tmp_path / "prefix", "-s")
    mpich.run(*recorded(tmp_path / "trace", program_in(mpich, tmp_path, library, "-O2")), ranks=1)
    program = program_in(mpich, tmp_path, library, "-O0")
    frames = {frame for _, stack, _ in sends(load(tmp_path / "trace")) for frame in stack}
    own = [frame for frame in frames if frame.module == str(program)]
    assert own and all(frame.label.startswith("layers+0x") and not frame.function for frame in own)


def test_python_frames_follow_native_ones(mpi, tmp_path):
    library, packages = library_in(mpi, tmp_path / "prefix", "-s"), tmp_path / "site-packages"
    packages.mkdir()
    (packages / "solver.py").write_text(PACKAGE)
    found = sends(trace_of(mpi, tmp_path / "trace", *mpi.build("layers.py"), library, packages, ranks=1))
    assert len(found) == 5 * 20
    for number, (tag, stack, own) in enumerate(found):
        assert (os.path.basename(own.file), own.line) == ("layers.py", tag)
        assert ("solver_step" if number % 5 >= 3 else "exchange") in [frame.function for frame in stack[:2]]
        assert stack[-1].function == "<module>"
