"""What the `overlap` fixture gives a test. overlaptrace.pytest_plugin imports this on first use."""

import contextlib
import dataclasses
import os
import shlex
import shutil
import signal
import subprocess
import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from overlaptrace.analysis import Analysis, Summary
from overlaptrace.check import text as check_text
from overlaptrace.check.judge import judge
from overlaptrace.check.results import INCONCLUSIVE, PASSED
from overlaptrace.check.rules import Rule, parse_rules, project_rules, read_rules
from overlaptrace.check.timeline import write_findings
from overlaptrace.diff.baseline import write_baseline
from overlaptrace.diff.merge import merge
from overlaptrace.diff.reading import Reading
from overlaptrace.diff.sides import fit_profile
from overlaptrace.errors import OverlaptraceError
from overlaptrace.render import report_json
from overlaptrace.render.verdict import deadlock_text, last_call_text
from overlaptrace.units import printable

Word = str | int | float | os.PathLike[str]
OUTPUT_LINES_SHOWN, LAST_CALLS_SHOWN = 20, 8
# How long a launcher has to take its ranks with it.
GRACE_SECONDS = 10


@dataclass(frozen=True)
class Options:
    launcher: str | None
    root: Path
    keep_in: Path  # this test's own folder for timelines
    update_baselines: bool
    skip_inconclusive: bool


class Report(dict[str, Any]):
    """The keys of `overlaptrace report --json`, and assertions.

    `scope` takes region, file, size, min_size and max_size. Shares and sizes may be text: "80%", "1 MiB".
    """

    def __init__(self, reading: Reading, output: str, timeline: Path, options: Options) -> None:
        super().__init__(report_json.report(reading.summary))
        self._reading, self.folder, self.output = reading, reading.folder, output
        self.timeline = timeline  # written once the test has failed
        self._options = options

    @cached_property
    def analysis(self) -> Analysis:
        """With the tables of the whole trace, however large it is."""
        return self._reading.run.analysis(self._reading.summary)

    def __repr__(self) -> str:
        return f"<Report of {self.folder}>"

    def assert_hidden(self, at_least: float | str, **scope: Any) -> None:
        __tracebackhide__ = True
        self._assert(parse_rules({"min-hidden": at_least, **scope}))

    def assert_exposed(self, at_most: float | str, **scope: Any) -> None:
        __tracebackhide__ = True
        self._assert(parse_rules({"max-exposed": at_most, **scope}))

    def assert_no_findings(self, *kinds: str, **scope: Any) -> None:
        """None of these kinds; with no kind given, none at all."""
        __tracebackhide__ = True
        self._assert(parse_rules({"forbid": kinds or "all", **scope}))

    def assert_rules(self, path: str | os.PathLike[str] | None = None) -> None:
        """By default those in the project's pyproject.toml."""
        __tracebackhide__ = True
        self._assert(read_rules(self._options.root / path) if path else project_rules(self._options.root))

    def assert_baseline(self, path: str | os.PathLike[str], tolerance: float | str | None = None) -> None:
        __tracebackhide__ = True
        file = self._options.root / path
        if self._options.update_baselines:
            write_baseline(merge([fit_profile(self._reading)]), file)
        elif not file.exists():
            raise AssertionError(f"there is no baseline {file}; write it with `pytest --overlap-update`")
        else:
            self._assert(
                parse_rules({"baseline": str(file)} | ({} if tolerance is None else {"tolerance": tolerance}))
            )

    def _assert(self, rules: Sequence[Rule]) -> None:
        __tracebackhide__ = True
        check = dataclasses.replace(judge(self._reading, rules), timeline=self.timeline)
        if check.status == PASSED:
            for warning in (warning for outcome in check.outcomes for warning in outcome.warnings):
                warnings.warn(printable(warning), stacklevel=3)
            return
        unpassed = [outcome for outcome in check.outcomes if outcome.status != PASSED or outcome.warnings]
        message = "\n".join(line for outcome in unpassed for line in check_text.block(check, outcome))
        if check.status == INCONCLUSIVE and self._options.skip_inconclusive:
            self.keep_timeline()
            pytest.skip(message)
        raise AssertionError(message)

    def keep_timeline(self) -> Path:
        self.timeline.parent.mkdir(parents=True, exist_ok=True)
        write_findings(self._reading.run, self._reading.summary, self.timeline)
        return self.timeline


def _launcher(template: str | None, ranks: int) -> list[str]:
    if template:
        words = [word.replace("{ranks}", str(ranks)) for word in shlex.split(template)]
        return words if "{ranks}" in template else [*words, "-n", str(ranks)]
    # An MPI from a wheel sits beside Python, whether or not that environment has been activated.
    found = shutil.which("mpiexec", path=os.path.dirname(sys.executable)) or shutil.which("mpiexec")
    if not found:
        raise OverlaptraceError("there is no mpiexec on PATH; name a launcher with --overlap-launcher")
    return [found, "-n", str(ranks)]


def _program(command: Sequence[Word | Sequence[Word]]) -> list[str]:
    if len(command) == 1 and isinstance(command[0], list | tuple):
        command = command[0]
    words = [str(word) for word in command]
    if not words:
        raise OverlaptraceError("overlap.run needs a program or a script")
    # With -m mpi4py, an exception on one rank ends the job instead of hanging the others.
    return [sys.executable, "-m", "mpi4py", *words] if words[0].endswith(".py") else words


def _stop(job: subprocess.Popen[bytes]) -> None:
    for number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(job.pid, number)
        with contextlib.suppress(subprocess.TimeoutExpired):
            job.wait(GRACE_SECONDS)
            return


def _last_calls(summary: Summary) -> list[str]:
    postmortem = summary.postmortem
    lines = [f"Deadlock: {deadlock_text(postmortem.deadlock)}"] if postmortem.deadlock else []
    return lines + [
        f"Rank {call.rank} {last_call_text(call)}." for call in postmortem.last_calls[:LAST_CALLS_SHOWN]
    ]


@dataclass(repr=False)
class Tracer:
    scratch: Path
    options: Options
    reports: list[Report] = field(default_factory=list)
    _launches: int = 0

    def run(
        self,
        *command: Word | Sequence[Word],
        ranks: int = 2,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        timeout: float = 300,
        calibrate: bool = False,
        watch: str | None = None,
        experiment: bool = False,
    ) -> Report:
        """Traces a program, or a Python script, on `ranks` ranks. The test fails if it fails or hangs."""
        __tracebackhide__ = True
        self._launches += 1
        folder, log = (self.scratch / f"run{self._launches}{suffix}" for suffix in ("", ".log"))
        launch = [*_launcher(self.options.launcher, ranks), *_program(command)]
        flags = ["--no-report", "-o", str(folder), *(["--watch", watch] if watch else [])]
        flags += ["--calibrate"] * calibrate + ["--experiment"] * experiment
        with log.open("wb") as output:
            job = subprocess.Popen(
                [sys.executable, "-m", "overlaptrace", "run", *flags, "--", *launch],
                env=os.environ | dict(env or {}),
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                process_group=0,
            )
            try:
                problem = f"exited with code {code}" if (code := job.wait(timeout)) else None
            except subprocess.TimeoutExpired:
                problem = f"was still running after {timeout:g} s"
            finally:
                if job.poll() is None:
                    _stop(job)
        printed = log.read_text(errors="replace")

        try:
            reading = Reading(folder)
        except OverlaptraceError as error:
            problem, lines = problem or "left no trace", [str(error)]
        else:
            timeline = self.options.keep_in / f"timeline{self._launches}.html"
            self.reports.append(report := Report(reading, printed, timeline, self.options))
            # Under the launcher of another MPI, each process takes itself for a whole job.
            if not problem and (size := int((reading.trace.ranks["world"] == 0).sum())) != ranks:
                problem = f"ran as a job of {size}, not of {ranks} ranks; is the launcher of the same MPI?"
            if not problem:
                return report
            lines = _last_calls(reading.summary)
        lines = [f"`{shlex.join(launch)}` {problem}.", *lines, *printed.splitlines()[-OUTPUT_LINES_SHOWN:]]
        raise AssertionError("\n".join(map(printable, lines)))
