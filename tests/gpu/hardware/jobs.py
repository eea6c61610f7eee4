"""Runs a job as a user would, with the MPI beside this Python or on the PATH."""

import os
import subprocess
import sys
from pathlib import Path

import overlaptrace

PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])


def faults_of(program, folder, judge, variables=None):
    """Traces two ranks. `judge` takes the trace and the program's output, and returns what is wrong."""
    command = ["timeout", "180", sys.executable, "-m", "overlaptrace", "run", "-o", folder, "--force", "--"]
    done = subprocess.run(
        [*command, "mpiexec", "-n", "2", *program],
        env=os.environ | {"PATH": PATH} | (variables or {}),
        capture_output=True,
        text=True,
        errors="replace",
    )
    folder.mkdir(exist_ok=True)
    (folder / "output.txt").write_text(done.stdout + done.stderr)
    if done.returncode:
        return [f"exit code {done.returncode}:\n{done.stderr[-2000:]}"]
    return judge(overlaptrace.load(folder), done.stdout)
