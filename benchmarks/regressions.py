"""Does `check --baseline` catch planted regressions, and leave an unchanged program alone?

    python benchmarks/regressions.py [--keep DIR] [--only TEXT]

It needs root for the two hosts, and takes about three minutes. Traces that are already in DIR are not
recorded again, so a change to the check can be judged on the same runs.
"""

import argparse
import itertools
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from harness import HERE, cpu_hog, mpis, print_header, print_row

from overlaptrace.check.judge import judge
from overlaptrace.check.results import FAILED, INCONCLUSIVE, PASSED
from overlaptrace.check.rules import Baseline
from overlaptrace.check.text import text as check_text
from overlaptrace.diff.baseline import write_baseline
from overlaptrace.diff.comparison import UNCHANGED, diff
from overlaptrace.diff.measure import measure
from overlaptrace.diff.merge import merge
from overlaptrace.diff.reading import Reading

SOURCE = HERE / "programs" / "exchange.c"
BASELINE_RUNS = 3
# The hog then slows one rank and not the other, which looks most like a late rank.
BOUND = {"HYDRA_BINDING": "hwthread"}
WAIT = "        MPI_Waitall(2, requests, statuses);\n"
LOOP = "        for (int piece = 0; piece < pieces; piece++) {\n"
POLL = "            if (!done)\n                MPI_Testall(2, requests, &done, statuses);\n"
FILL = "        for (int i = 0; i < count; i++)\n"
DELAY = "        if (rank == 1)\n            compute({});\n"
LATE_RANK = "Rank 1 is late"
LATE = ("late-sender", "late-receiver", "late-arrival", LATE_RANK)


@dataclass(frozen=True)
class Setup:
    name: str
    two_hosts: bool
    arguments: tuple[int, ...]
    env: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Case:
    name: str
    setup: Setup
    # The findings that count as the right cause; none if nothing is wrong.
    causes: tuple[str, ...] = ()
    edits: tuple[tuple[str, str], ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    hog: bool = False
    runs: int = 10


TWO_HOSTS = Setup("two hosts", True, (8 << 20, 10, 900))
ONE_HOST = Setup("one host", False, (2 << 20, 20, 200), {"MPIR_CVAR_CH4_CMA_ENABLE": "0"})
CASES = (
    Case("unchanged", TWO_HOSTS, runs=7),
    Case("unchanged, beside a hog", TWO_HOSTS, hog=True, runs=8),
    Case("unchanged", ONE_HOST, runs=8),
    Case("unchanged, beside a hog", ONE_HOST, hog=True, runs=7),
    Case(
        "Wait moved before the compute", TWO_HOSTS, ("no-overlap-window",), ((WAIT, ""), (LOOP, WAIT + LOOP))
    ),
    Case(
        "polling removed",
        TWO_HOSTS,
        ("deferred-start", "stalled-transfer"),
        ((POLL, "            (void)done;\n"),),
    ),
    Case("a setting makes Test block", ONE_HOST, ("blocking-test",), env={"MPIR_CVAR_CH4_CMA_ENABLE": "1"}),
    Case("one rank made late", ONE_HOST, LATE, ((FILL, DELAY.format("2 * pieces") + FILL),)),
    Case(
        "one rank late by less than the compute", ONE_HOST, LATE, ((FILL, DELAY.format("pieces / 2") + FILL),)
    ),
)


def record(case: Case, folder: Path) -> list[Reading]:
    folder = folder / case.setup.name.replace(" ", "-") / case.name.replace(",", "").replace(" ", "-")
    folder.mkdir(parents=True, exist_ok=True)
    traces = [folder / f"run{number}" for number in range(case.runs)]
    if wanted := [trace for trace in traces if not trace.exists()]:
        # The comment shifts every line, as any real change would.
        text = "/* Edited. */\n" * bool(case.causes) + SOURCE.read_text()
        for old, new in case.edits:
            assert text.count(old) == 1, old
            text = text.replace(old, new)
        (folder / SOURCE.name).write_text(text)
        mpi = mpis.two_hosts("1gbit") if case.setup.two_hosts else mpis.require("mpich")
        program = [*mpi.build(folder / SOURCE.name, "-Wall", "-Wextra", "-Werror"), *case.setup.arguments]
        with cpu_hog(int(case.hog)):
            for trace in wanted:
                mpi.trace(trace, *program, env=BOUND | case.setup.env | case.env)
    return [Reading(trace) for trace in traces]


def tally(case: Case, runs: list[Reading], baseline: Path, verbose: bool) -> list[object]:
    checks = [judge(run, [Baseline(str(baseline))]) for run in runs]
    statuses = Counter(check.status for check in checks)
    # The cause that counts is the first that the user reads.
    first = [next((one for one in check.outcomes if one.status == FAILED), None) for check in checks]
    causes = Counter(
        one.cause.kind if one.cause else LATE_RANK if LATE_RANK in one.figure else "none"
        for one in first
        if one
    )
    for check in checks if verbose else ():
        print(check_text(check))
    right = sum(causes[kind] for kind in case.causes) if case.causes else ""
    named = ", ".join(f"`{kind}` {count}" for kind, count in causes.most_common())
    return [len(runs), *(statuses[status] for status in (PASSED, INCONCLUSIVE, FAILED)), right, named]


def false_changes(runs: list[Reading], side: int) -> str:
    """Of all ways to take two disjoint sets from like runs, how many `diff` calls different."""
    profiles = [measure(run) for run in runs]
    sets = itertools.combinations(range(len(runs)), side)
    pairs = [pair for pair in itertools.combinations(sets, 2) if not set(pair[0]) & set(pair[1])]
    verdicts = [diff(*(merge([profiles[run] for run in half]) for half in pair)).verdict for pair in pairs]
    return f"{sum(verdict != UNCHANGED for verdict in verdicts)} of {len(pairs)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the traces here")
    parser.add_argument("--only", default="", metavar="TEXT", help="only the cases with this in their name")
    parser.add_argument("--baseline-runs", type=int, default=BASELINE_RUNS, metavar="N")
    parser.add_argument("--verbose", action="store_true", help="print each check")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, unchanged = (options.keep or Path(scratch)).absolute(), {}
        print_header("Program", "On", "Runs", "Passed", "Inconclusive", "Failed", "Right cause", "Named")
        for case in (case for case in CASES if options.only in f"{case.name}, {case.setup.name}"):
            if not (baseline := Path(scratch, f"{case.setup.name}.json")).exists():
                good = record(Case("baseline", case.setup, runs=options.baseline_runs), folder)
                write_baseline(merge([measure(run) for run in good]), baseline)
            runs = record(case, folder)
            print_row([case.name, case.setup.name, *tally(case, runs, baseline, options.verbose)])
            if not case.causes:
                unchanged[case.name, case.setup.name] = [false_changes(runs, side) for side in (1, 3)]
        print()
        print_header("Program", "On", "False changes, 1 run a side", "3 runs a side")
        for names, counts in unchanged.items():
            print_row([*names, *counts])


if __name__ == "__main__":
    main()
