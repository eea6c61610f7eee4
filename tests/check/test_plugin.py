"""The pytest plugin, in a user's project with real ranks."""

import sys
from xml.etree import ElementTree

import pytest
from support import mpis
from support.processes import run

pytestmark = pytest.mark.alone

APP = """
import sys
from mpi4py import MPI
world, mode = MPI.COMM_WORLD, sys.argv[1]
if mode == "raise" and world.rank == 1:
    raise ValueError("no such mesh")
if mode == "hang":
    world.Recv(bytearray(8), 1 - world.rank)
outgoing, incoming = bytearray(1 << 22), bytearray(1 << 22)
for step in range(20):
    world.Sendrecv(outgoing, (world.rank + 1) % world.size, 0, incoming)
print("rank", world.rank, "done")
"""
TESTS = """
def test_passes(overlap):
    report = overlap.run("app.py", "swap", ranks=3)
    assert report["messages"]["matched"] == 60
    assert report.output.count("done") == 3
    report.assert_no_findings("blocking-test")
    report.assert_exposed("100%", file="app.py", min_size="1 MiB")
    report.assert_rules()
    report.assert_baseline("baselines/app.json")

def test_fails(overlap):
    overlap.run(["app.py", "swap"]).assert_hidden(0.8)

def test_doubt(overlap):
    overlap.run("app.py", "swap").assert_no_findings(region="absent")

def test_raises(overlap):
    overlap.run("app.py", "raise")

def test_hangs(overlap):
    overlap.run("app.py", "hang", timeout=2)
"""


def _pytest(folder, *flags):
    run([sys.executable, "-m", "pytest", "--junitxml=out.xml", *flags], cwd=folder, check=False)
    return {case.get("name"): case for case in ElementTree.parse(folder / "out.xml").iter("testcase")}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    launcher = mpis.require("mpich").mpiexec[0]
    folder = tmp_path_factory.mktemp("project")
    (folder / "app.py").write_text(APP)
    (folder / "test_app.py").write_text(TESTS)
    (folder / "pyproject.toml").write_text(
        f'[tool.pytest.ini_options]\noverlap_launcher = "{launcher} -n {{ranks}}"\n'
        '[tool.overlaptrace]\nforbid = ["blocking-test"]'
    )
    return folder, _pytest(folder, "--overlap-update")


def test_a_passing_test_keeps_no_timeline_and_can_write_its_baseline(project):
    folder, cases = project
    assert not list(cases["test_passes"]), ElementTree.tostring(cases["test_passes"])
    assert not list(folder.glob("overlaptrace-failures/*test_passes*"))
    assert '"ranks": 3' in (folder / "baselines/app.json").read_text()


def test_a_failure_explains_itself_and_keeps_its_timeline(project):
    folder, cases = project
    [timeline] = folder.glob("overlaptrace-failures/*test_fails*/timeline1.html")
    for part in ("min-hidden 80%", "Hidden: 0%", "app.py:11", str(timeline)):
        assert part in cases["test_fails"].find("failure").text


def test_a_job_that_fails_or_hangs_fails_its_test(project):
    _, cases = project
    assert "no such mesh" in cases["test_raises"].find("failure").text
    assert "still running after 2 s" in cases["test_hangs"].find("failure").text


def test_an_inconclusive_assertion_fails_unless_told_to_skip(project):
    folder, cases = project
    assert "matches nothing" in cases["test_doubt"].find("failure").text
    assert (
        _pytest(folder, "-k", "doubt", "--overlap-inconclusive=skip")["test_doubt"].find("skipped")
        is not None
    )


def test_the_plugin_imports_nothing_heavy():
    code = "import sys, overlaptrace.pytest_plugin; print({'numpy', 'pandas', 'mpi4py'} & set(sys.modules))"
    assert run([sys.executable, "-c", code]).stdout == "set()\n"
