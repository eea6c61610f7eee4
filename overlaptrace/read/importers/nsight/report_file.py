"""Nsight Systems' own format, which only its `nsys` can read."""

import contextlib
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from overlaptrace.errors import TraceError

MAGIC = b"NVIDIA Tegra Profiler Report"
SUFFIXES = (".nsys-rep", ".qdrep")


@contextlib.contextmanager
def exported(report: Path) -> Iterator[Path]:
    """The export holds every process's environment, so it lives briefly, in a folder of the user's alone."""
    if not (nsys := shutil.which("nsys")):
        export = [
            "nsys",
            "export",
            "--type",
            "sqlite",
            "--output",
            str(report.with_suffix(".sqlite")),
            str(report),
        ]
        raise TraceError(
            f"{report} is in Nsight Systems' own format, and nsys is not on the PATH. "
            f"Import what this makes, on a host that has it:\n  {shlex.join(export)}"
        )
    with tempfile.TemporaryDirectory(prefix="overlaptrace-") as folder:
        # nsys goes by the name, and writes beside a report of an older version.
        source, target = (
            Path(folder, f"report{SUFFIXES[report.suffix == SUFFIXES[1]]}"),
            Path(folder, "export.sqlite"),
        )
        source.symlink_to(report.absolute())
        done = subprocess.run(
            [nsys, "export", "--type", "sqlite", "--output", target, source],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
        )
        if done.returncode or not target.exists():
            said = (done.stderr.strip() or done.stdout.strip() or "no message").splitlines()[-1]
            raise TraceError(f"nsys cannot export {report} ({said}); it may be damaged, or from a newer nsys")
        yield target
