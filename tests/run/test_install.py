"""One install, outside the checkout, traces programs on both MPIs."""

import json
import site
import sys

import pytest
from support import mpis
from support.processes import missing, run


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_one_install_traces_both_mpis(tmp_path, source):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    if source == "wheel":
        run([*pip, "wheel", "--no-deps", "-w", tmp_path, mpis.ROOT], timeout=600)
        (requirement,) = tmp_path.glob("*.whl")
        assert "-py3-none-" in requirement.name
    elif (mpis.ROOT / ".git").exists():
        requirement = f"git+file://{mpis.ROOT}"
    else:
        missing("this is not a git checkout")
    # A space in the path is the hard case for LD_PRELOAD.
    venv = tmp_path / ("my env" if source == "wheel" else "env")
    run([sys.executable, "-m", "venv", "--without-pip", venv])
    run([*pip, "--python", venv / "bin/python", "install", "--no-deps", requirement], timeout=600)
    # The dependencies are borrowed. A folder added this way is not searched for the editable install.
    next(venv.glob("lib/*/site-packages")).joinpath("borrowed.pth").write_text(site.getsitepackages()[0])

    command = venv / "bin/overlaptrace"
    for mpi in map(mpis.require, ("mpich", "openmpi")):
        folder = tmp_path / mpi.name
        job = mpi.command(*mpi.build("greet.c"))
        run([command, "run", "-o", folder, "--", *job], env=mpi.env, cwd=tmp_path)
        summary = json.loads(run([command, "report", folder, "--json"], cwd=tmp_path).stdout)
        assert (summary["complete"], summary["calls"]["MPI_Allreduce"]["count"]) == (True, 2)
        assert (folder / "timeline.html").exists()
    assert "halo.c" in run([command, "samples"], cwd=tmp_path).stdout
    shown = "from overlaptrace.analysis.findings.examples import *; print(examples()['poll']['c'])"
    assert "MPI_Testall" in run([venv / "bin/python", "-c", shown], cwd=tmp_path).stdout
    where = "from overlaptrace.resources import *; print(recorder_library(), viewers_folder(), sep=chr(10))"
    paths = run([venv / "bin/python", "-c", where], cwd=tmp_path).stdout.splitlines()
    assert [path.startswith(str(venv)) for path in paths] == [True, True]
