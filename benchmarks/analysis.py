"""The analysis's time, memory and scratch files, beside an earlier release's. See docs/performance.md.

    python benchmarks/analysis.py [PART...] [--scale 0.02] [--rounds 3] [--release COMMIT] [--keep DIR]

It fails if a command does, or if the JSON depends on the number of processes.
"""

import argparse
import hashlib
import json
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import venv
from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass, replace
from functools import cache, partial
from pathlib import Path

from generate import Job
from harness import HERE, mpis, print_header, print_row
from usage import Usage, measure

RELEASE = "b87a971"
# What the generator writes for a call, and what a rank's file takes besides.
CALL_BYTES, FILE_BYTES = 51, 4096
TINY = Job(ranks=2, calls=300, ranks_per_host=1)
# The label of a row, and one version's cell.
Cells = Iterator[tuple[str, str]]


def made(folder: Path, make: Callable[[Path], object]) -> Path:
    if not folder.exists():
        unfinished = folder.with_name(f"{folder.name}.part")
        shutil.rmtree(unfinished, ignore_errors=True)
        make(unfinished)
        unfinished.rename(folder)
    return folder


def install(commit: str, folder: Path) -> None:
    """It takes its dependencies from this environment, so that only overlaptrace differs."""
    venv.create(folder, symlinks=True)
    source, python = folder / "source.tar.gz", folder / "bin/python"
    measure("git", "-C", HERE.parent, "archive", "--prefix=source/", "-o", source, commit)
    measure(sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-deps", source)
    next(folder.glob("lib/*/site-packages")).joinpath("shared.pth").write_text(sysconfig.get_path("purelib"))


@dataclass(frozen=True)
class Version:
    name: str
    python: Path
    root: Path  # holds the traces
    scale: float
    rounds: int

    @property
    def is_release(self) -> bool:
        return self.python != Path(sys.executable)

    @property
    def overlaptrace(self) -> tuple[object, ...]:
        # Without -P, the package in the current folder would come first.
        return self.python, "-P", "-m", "overlaptrace"

    def job(self, ranks: int, calls: int, release_calls: int = 0) -> Job:
        """`release_calls` is for where all of them would take the release minutes, or too much memory."""
        return Job(ranks, max(round(self.scale * ((self.is_release and release_calls) or calls)), 1))

    def trace(self, job: Job) -> Path:
        """Each version has the same calls, in its own file format."""

        def generate(folder: Path) -> None:
            needed = 2 * (CALL_BYTES * job.written_calls + FILE_BYTES * job.ranks)
            if (free := shutil.disk_usage(self.root).free) < needed:
                sys.exit(
                    f"{size(job)} and their scratch files need {gigabytes(needed)}, and {self.root} has "
                    f"{gigabytes(free)} free. Name another disk with --keep, or lower --scale."
                )
            options = (f"--{name.replace('_', '-')}={value}" for name, value in vars(job).items())
            measure(self.python, HERE / "generate.py", folder, *options)

        return made(self.root / "-".join(map(str, (self.name, *astuple(job)))), generate)

    @cache  # noqa: B019
    def usage(self, job: Job, command: str, *options: object) -> Usage:
        """Of the whole command, with as many processes as it chooses."""
        return measure(*self.overlaptrace, command, self.trace(job), *options)

    def timed(self, job: Job, *command: object) -> Usage:
        """On one core, and without the start."""
        words = (self.python, HERE / "programs/timed_command.py", self.trace(TINY), self.trace(job), *command)
        usage = measure(*words, one_core=True)
        times, output = usage.output.split(b"\n", 1)
        seconds, cpu_seconds = map(float, times.split())
        return usage._replace(seconds=seconds, cpu_seconds=cpu_seconds, output=output)

    def in_turns(self, *readers: Callable[[], Usage]) -> list[Usage]:
        """With the median of each one's times."""
        rounds = [[reader() for reader in readers] for _ in range(self.rounds)]
        return [
            own[0]._replace(
                seconds=statistics.median(usage.seconds for usage in own),
                cpu_seconds=statistics.median(usage.cpu_seconds for usage in own),
            )
            for own in zip(*rounds, strict=True)
        ]


def gigabytes(count: int) -> str:
    return f"{count / 1e9:.2f} GB"


def millions(count: float) -> str:
    return f"{count / 1e6:.3g} M"


def size(job: Job) -> str:
    return f"{millions(job.written_calls)} calls"


def ratio(usage: Usage, base: Usage) -> str:
    return f"{usage.seconds / base.seconds:.2f}x (CPU {usage.cpu_seconds / base.cpu_seconds:.2f}x)"


def rate(job: Job, usage: Usage) -> str:
    wall, cpu = (millions(job.written_calls / seconds) for seconds in (usage.seconds, usage.cpu_seconds))
    return f"{wall} (CPU {cpu}) at {size(job)}"


def speed(version: Version) -> Cells:
    job, now = version.job(16, 4_000_000), replace(version, name="now", python=Path(sys.executable))
    if not shutil.which("otf2-print"):
        sys.exit("otf2-print is not installed; run `apt-get install otf2-tools`, or leave out `speed`")
    export = partial(measure, *now.overlaptrace, "export", now.trace(job), "--format", "otf2", "-o")
    anchor = next(made(Path(f"{now.trace(job)}.otf2"), export).glob("*.otf2"))
    peer, start, report, *summary = version.in_turns(
        partial(measure, "otf2-print", "--silent", anchor, one_core=True),
        partial(measure, *version.overlaptrace, "report", version.trace(TINY), "--json", one_core=True),
        partial(version.timed, job, "report", "--json"),
        *[partial(version.timed, job, "summary")] * (not version.is_release),
    )
    yield "`report` on one core, against `otf2-print --silent`", ratio(report, peer)
    yield "Its calls a second", rate(job, report)
    yield "Its start, which is not counted", f"{start.seconds:.2f} s"
    added = ratio(report, *summary) if summary else ""
    has_path = json.loads(report.output).get("critical_path")
    yield "With gains and the critical path, against without", added if has_path else "off at this size"


def memory(version: Version) -> Cells:
    job = version.job(2, 60_000_000, release_calls=2_000_000)
    for command, *options in (("report", "--json"), ("view", "-o", version.root / "output")):
        usage = measure(*version.overlaptrace, command, version.trace(job), *options, at_once=True)
        peaks = f"{gigabytes(usage.at_once_bytes)} at once (peaks summed {gigabytes(usage.memory_bytes)})"
        yield f"Memory of `{command}`, 2 ranks", f"{peaks} at {millions(job.written_calls / 2)} calls a rank"


def _wide_job(version: Version) -> Job:
    return version.job(4096, 100_000_000, release_calls=10_000_000)


def scratch(version: Version) -> Cells:
    for job in (version.job(2, 60_000_000, release_calls=2_000_000), _wide_job(version)):
        trace_bytes = sum(path.stat().st_size for path in version.trace(job).glob("*.otr"))
        share = version.usage(job, "report", "--json").scratch_bytes / trace_bytes
        yield f"Scratch files, against the trace, {job.ranks:,} ranks", f"{share:.2f}x at {size(job)}"


def _cost(job: Job, usage: Usage) -> str:
    times = f"{usage.seconds:.1f} s (CPU {usage.cpu_seconds:.1f} s)"
    return f"{times}, {gigabytes(usage.memory_bytes)} at {size(job)}"


def predict(version: Version) -> Cells:
    job = version.job(16, 2_000_000, release_calls=200_000)
    yield "`predict`", _cost(job, version.usage(job, "predict", "--json"))


def perfetto(version: Version) -> Cells:
    job = version.job(16, 4_000_000, release_calls=200_000)
    usage = version.timed(job, "export", "--format", "perfetto", "-o", version.root / "output")
    yield "Perfetto export on one core, calls a second", rate(job, usage)


def wide(version: Version) -> Cells:
    job = _wide_job(version)
    yield f"`report`, {job.ranks:,} ranks", _cost(job, version.usage(job, "report", "--json"))


def growth(version: Version) -> Cells:
    base = version.job(64, 1_000_000)
    longer = replace(base, calls=10 * base.ranks * base.steps * base.calls_per_step)
    pairs = {
        "calls": (base, longer),
        "ranks, and so calls": (base, replace(longer, ranks=10 * base.ranks)),
        "sites, and calls too": (replace(base, variants=10), replace(longer, variants=100)),
    }
    for name, jobs in pairs.items():
        small, large = version.in_turns(*(partial(version.timed, job, "report", "--json") for job in jobs))
        yield f"Time for ten times the {name}", f"{ratio(large, small)} from {size(base)}"


PARTS = {part.__name__: part for part in (speed, memory, scratch, predict, perfetto, wide, growth)}


def compare(parts: list[str], versions: list[Version]) -> Iterator[str]:
    """Prints the table, and yields what failed."""
    print_header("", *("The release" if version.is_release else "Now" for version in versions))
    for part in parts:
        columns: list[dict[str, str]] = [{} for _ in versions]
        for version, column in zip(versions, columns, strict=True):
            try:
                column.update(PARTS[part](version))
            except subprocess.CalledProcessError as error:
                yield f"{part}, {version.name}: {error}"
        for label in max(columns, key=len):
            print_row([label, *(column.get(label, "failed") for column in columns)])
    print()


def processes(now: Version, folder: Path | None) -> Iterator[str]:
    """Prints a table of its own, and yields what failed."""
    # At any scale it has several windows, for the processes to share.
    folder = folder or now.trace(Job(64, max(now.job(64, 20_000_000).calls, 3_000_000)))
    report = (*now.overlaptrace, "report", folder, "--json")
    ways = {f"-j {count}": (*report, "-j", count) for count in (1, 2, 4)}
    ways |= {f"mpiexec -n {count}": mpis.require("mpich").command(*report, ranks=count) for count in (2, 4)}
    print_header("Processes", "Time", "Speed-up", "CPU time", "Memory of all", "Hash of the JSON")
    usages: list[Usage] = []
    for way, command in ways.items():
        usages.append(usage := measure(*command))
        speed_up, digest = usages[0].seconds / usage.seconds, hashlib.sha256(usage.output).hexdigest()[:8]
        times = (f"{usage.seconds:.1f} s", f"{speed_up:.2f}x", f"{usage.cpu_seconds:.1f} s")
        print_row([f"`{way}`", *times, gigabytes(usage.memory_bytes), digest])
        if usage.output != usages[0].output:
            yield f"The JSON of {way} differs from that of one process."


def run(options: argparse.Namespace, names: list[str], root: Path) -> Iterator[str]:
    versions = [now := Version("now", Path(sys.executable), root, options.scale, options.rounds)]
    if parts := [name for name in names if name in PARTS]:
        if options.release != "none":
            found = measure("git", "-C", HERE, "rev-parse", "--short", f"{options.release}^{{commit}}")
            commit = found.output.decode().strip()
            python = made(root / commit, partial(install, commit)) / "bin/python"
            versions.insert(0, replace(now, name=commit, python=python))
        yield from compare(parts, versions)
    if "processes" in names:
        yield from processes(now, options.trace)


def main() -> None:
    names = [*PARTS, "processes"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(names)}; all by default")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the calls of every trace")
    parser.add_argument("--rounds", type=int, default=3, help="of the parts speed and growth")
    parser.add_argument("--release", metavar="COMMIT", default=RELEASE, help=f"{RELEASE} by default, or none")
    parser.add_argument("--keep", metavar="DIR", type=Path, help="keep and reuse the traces and the release")
    parser.add_argument("--trace", metavar="DIR", type=Path, help="a trace of your own, for processes")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(names):
        parser.error(f"there is no part {', '.join(sorted(unknown))}")
    if not options.scale > 0 or options.rounds < 1:
        parser.error("--scale and --rounds must be above 0")
    with tempfile.TemporaryDirectory() as temporary:
        (root := Path(options.keep or temporary).resolve()).mkdir(parents=True, exist_ok=True)
        try:
            sys.exit("\n".join(run(options, options.parts or names, root)) or None)
        except subprocess.CalledProcessError as error:
            sys.exit(str(error))
        finally:
            (root / "output").unlink(missing_ok=True)


if __name__ == "__main__":
    main()
