import json
import re
from collections import Counter
from pathlib import Path

import pytest
from recorder.tracing import counts, recorded, trace_of
from support import mpis
from support.processes import run

from overlaptrace import load
from overlaptrace.analysis.activity import python_sites
from overlaptrace.doctor import Status
from overlaptrace.doctor.program import JULIAS_WITH_LINES, inspect
from overlaptrace.read.packages import Ownership
from overlaptrace.trace import NONE, Frame

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def version(julia):
    found = re.search(r"\d+\.\d+", run([julia, "--version"]).stdout)[0]
    if found not in JULIAS_WITH_LINES:
        pytest.skip(f"Julia {found} is traced without lines")
    return found


@pytest.fixture(scope="module")
def command(julia, environment, version):
    def words(program, *options, mpi="mpich"):
        variables = (f"{name}={value}" for name, value in environment(mpi).items())
        return ["env", *variables, julia, "--startup-file=no", *options, HERE / program]

    return words


@pytest.fixture(scope="module")
def places(command, tmp_path_factory):
    return trace_of(mpis.require("mpich"), tmp_path_factory.mktemp("trace"), *command("places.jl"))


def stacks(trace, program, function="MPI_Barrier"):
    """How many calls rank 0 made with each stack. A line of the program is given as its comment."""
    lines = enumerate((HERE / program).read_text().splitlines(), start=1)
    comments = {f"{program}:{number}": line.split(" # ")[1] for number, line in lines if " # " in line}
    calls = trace.calls[(trace.calls["function"] == function) & (trace.calls["rank"] == 0)]
    found = trace.sites["stack"][calls["site"]]
    return Counter(
        tuple(comments.get(frame.label, frame.label) for frame in stack if frame.line) for stack in found
    )


def label(program, comment):
    lines = (HERE / program).read_text().splitlines()
    return f"{program}:{1 + [line.endswith(f' # {comment}') for line in lines].index(True)}"


def site_at(trace, innermost):
    return next(site for site in trace.sites.itertuples() if site.label == innermost)


def test_each_call_has_its_stack_without_the_bindings_or_the_runtime(places):
    assert stacks(places, "places.jl") == {
        ("inlined", "first inliner", "callers"): 3,
        ("inlined", "second inliner", "callers"): 3,
        ("called", "first caller", "callers"): 3,
        ("called", "second caller", "callers"): 3,
        ("Halo.jl:6", "Halo.jl:9", "package", "callers"): 1,
        ("closure", "through Base", "callers"): 2,
        ("first in a block",): 1,
        ("second in a block",): 1,
        ("compiled loop",): 2,
        ("interpreted loop",): 3,
        ("Halo.jl:15", "macro"): 1,
        ("Halo.jl:16", "macro"): 1,
        ("named library",): 1,
        **{(f"places.jl:{line}",): 1 for line in range(1001, 1021)},
    }
    assert stacks(places, "places.jl", "MPI_Init_thread") == {("init",): 1}
    assert stacks(places, "places.jl", "MPI_Comm_rank") == {("rank",): 1}
    assert (places.gaps, counts(places)["MPI_Finalize"]) == ((), 2)


@pytest.mark.slow
def test_open_mpi_gives_the_same_stacks(command, places, openmpi, tmp_path):
    trace = trace_of(openmpi, tmp_path, *command("places.jl", mpi="openmpi"))
    assert stacks(trace, "places.jl") == stacks(places, "places.jl")


def test_frames_have_their_functions_and_the_users_is_outside_packages(places):
    site = site_at(places, "Halo.jl:6")
    assert [frame.function for frame in site.stack] == ["meet", "update", "callers", "top-level scope"]
    assert site.stack[site.user_frame].file == str(HERE / "places.jl")
    assert site.user_frame == 2
    assert not python_sites(places).any()


@pytest.mark.alone
def test_a_finding_names_the_programs_line(command, mpich, tmp_path):
    mpich.trace(tmp_path, *command("late.jl"))
    findings = json.loads(mpis.overlaptrace("report", "--json", tmp_path).stdout)["findings"]
    late = next(finding for finding in findings if finding["kind"] == "late-sender")
    assert late["site"] == late["user_site"] == label("late.jl", "waits")
    assert [frame["function"] for frame in late["stack"]] == ["step!", "top-level scope"]


@pytest.mark.parametrize("name", ["mpich", pytest.param("openmpi", marks=pytest.mark.slow)])
def test_tasks_threads_finalizers_errors_and_exit_hooks(command, version, name, tmp_path):
    mpi = mpis.require(name)
    done = mpi.run(*recorded(tmp_path, *command("hazards.jl", "--threads=3", mpi=name)), ranks=1)
    assert done.stdout.splitlines() == ["thrown through MPI"] * 2
    trace = load(tmp_path)
    callers = Counter()
    for stack, count in stacks(trace, "hazards.jl").items():
        callers[stack[stack[0] == "alone"]] += count
    safe = "safe since 1.12" if version == "1.12" else "safe before 1.12"
    once = dict.fromkeys(["finalizer", "foreign thread", "exit hook"], 1)
    assert callers == {"task": 20, safe: 24, "after an error": 2, **once}
    # The callback's own call is inside MPI's.
    assert "MPI_Comm_rank" not in counts(trace)
    assert (trace.gaps, counts(trace)["MPI_Finalize"]) == ((), 1)


@pytest.mark.slow
@pytest.mark.parametrize("option", ["-g0", "-g2", "-O0", "--compile=min", "--compiled-modules=no"])
def test_other_ways_to_compile_lose_no_call_and_invent_no_line(command, places, option, mpich, tmp_path):
    trace = trace_of(mpich, tmp_path, *command("places.jl", option))
    assert counts(trace) == counts(places)
    usual = stacks(places, "places.jl")
    for stack in (found := stacks(trace, "places.jl")):
        assert any(set(stack) <= set(whole) for whole in usual), stack
    assert found["first in a block",] == 1


def test_an_unknown_version_is_traced_without_lines(command, places, mpich, tmp_path):
    (source := tmp_path / "future.c").write_text("int jl_ver_minor(void) { return 99; }\n")
    run(["cc", "-shared", "-fPIC", source, "-o", tmp_path / "future.so"])
    trace = trace_of(mpich, tmp_path / "trace", *command("places.jl"), also_preload=tmp_path / "future.so")
    assert counts(trace) == counts(places)
    assert set(trace.sites["label"]) == {"unknown place"}


def test_a_c_program_may_call_mpi_before_and_after_the_julia_that_it_embeds(julia, version, mpich, tmp_path):
    lib = Path(julia).resolve().parents[1] / "lib"
    if not (lib / "libjulia.so").exists():
        pytest.skip("this julia is a launcher, with no libjulia beside it")
    program = mpich.build(HERE / "embedded.c", f"-L{lib}", f"-Wl,-rpath,{lib}", "-ljulia")
    found = stacks(trace_of(mpich, tmp_path, *program), "places.jl")
    assert sorted(stack[0] for stack in found) == ["embedded.c:11", "embedded.c:14"]


def test_a_c_program_named_julia_keeps_its_lines(mpich, tmp_path):
    (source := tmp_path / "julia.c").write_text(
        "#include <mpi.h>\nint main(void) { MPI_Init(0, 0); MPI_Finalize(); return 0; }\n"
    )
    program = mpich.build(source)
    assert set(trace_of(mpich, tmp_path / "trace", *program).sites["label"]) == {"julia.c:2"}
    assert " uses " in inspect([str(*program)], 60)[0][0].finding


def test_a_gpu_sync_has_its_julia_line(command, cuda13, tmp_path):
    trace, _ = cuda13.trace(tmp_path, *command("sync.jl"), ranks=1)
    found = [[frame.label for frame in stack] for stack in trace.sites["stack"][trace.device_calls["site"]]]
    assert found == [[label("sync.jl", "sync"), label("sync.jl", caller)] for caller in ("first", "second")]


@pytest.mark.parametrize(
    ("file", "is_users"),
    [
        ("/home/a/.julia/packages/Oceananigans/3CYHp/src/halo.jl", False),
        ("/scratch/depot/packages/CUDA/oymHm/lib/cudadrv/stream.jl", False),
        ("/cache/build/usr/share/julia/stdlib/v1.12/Test/src/Test.jl", False),
        (f"/home/a/.julia/artifacts/{'5e' * 20}/lib/libpetsc.so", False),
        ("/home/a/.julia/dev/Solver/src/Solver.jl", True),
        ("/home/a/packages/solver/tests/run.jl", True),
        ("/opt/model/lib.jl", True),
    ],
)
def test_whose_code_a_julia_file_is(file, is_users):
    start = Frame("", "/opt/model/run.jl", 1, "top-level scope", "")
    saved = {"/home/a/.julia/dev/Solver/src": "project /home/a/.julia/dev/Solver"}
    found = Ownership([(start,)], saved, 0).user_frame([Frame("", file, 1, "f", "")])
    assert found == (0 if is_users else NONE)


def test_doctor_asks_mpi_jl_for_its_library(julia, environment, version, monkeypatch, tmp_path):
    for name, value in environment().items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("JULIA_LOAD_PATH", "@:@stdlib")
    monkeypatch.setattr("overlaptrace.doctor.program.JULIAS_WITH_LINES", ("0.7",))
    checks, library = inspect(["env", julia, f"--project={HERE / 'MPI'}", "app.jl"], 120)
    assert library.samefile(environment()["LIBMPI"])
    assert [check.status for check in checks] == [Status.OK, Status.NOTE]
    assert f"Julia {version} is traced without lines" == checks[1].finding
    (check,), library = inspect([julia, f"--project={tmp_path}", "app.jl"], 120)
    assert (check.status, library) == (Status.NOTE, None)
    assert "`using MPI`" in check.finding


def test_doctor_and_the_recorder_know_the_same_versions():
    minors = re.search(r"checked_minors\[\] = \{(.*)\}", (mpis.ROOT / "interpose/sites/julia.c").read_text())[
        1
    ]
    assert tuple(f"1.{minor}" for minor in minors.split(", ")) == JULIAS_WITH_LINES
