"""Runs the applications, prints a row for each, and exits with 1 if any check fails."""

import argparse
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from harness import mpis, print_header, print_row
from support.processes import run

from applications.names import check_names
from applications.programs import APPLICATIONS, OPEN_MPI_PACKAGES, Application
from overlaptrace.analysis import analyse
from overlaptrace.read import load


def _install(packages: set[str]) -> None:
    if run(["dpkg", "--status", *packages], check=False).returncode == 0:
        return
    if os.geteuid() != 0:
        sys.exit(f"Run this as root, or first: apt-get install {' '.join(sorted(packages))}")
    run(["apt-get", "update", "-qq"], timeout=300)
    command = ["apt-get", "install", "-y", "-qq", "--no-install-recommends", *packages]
    run(command, env={"DEBIAN_FRONTEND": "noninteractive"}, timeout=3600)


def _record(application: Application, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    (work := folder / "work").mkdir(parents=True)
    launch = application.prepare(work)
    done = mpis.overlaptrace("run", "--", *launch.command, env=launch.env, cwd=work, timeout=600)
    (folder / "output.txt").write_text(done.stdout)
    (folder / "report.txt").write_text(done.stderr)
    next(work.glob("overlaptrace-*")).rename(folder / "trace")


def _user_site(application: Application, report: dict, problems: list[str]) -> str:
    """That of the costliest line. Every finding must lead with a line of the source that leads to MPI."""
    if application.source is None:
        return "no source"
    lines = enumerate(application.source.read_text().splitlines(), 1)
    wanted = {f"{application.source.name}:{number}" for number, text in lines if application.calls_mpi(text)}
    sites = [row["user_site"] for row in report["findings"] if row["stack"]]
    # A caller is named as "function (file:line)".
    sites += [row["name"].rpartition("(")[2].rstrip(")") for row in report["breakdowns"]["caller"][:1]]
    problems += [f"it leads with {site}, not one of {sorted(wanted)}" for site in sites if site not in wanted]
    problems += ["it names no line"] * (not sites)
    return f"`{sites[0]}`" if sites else "none"


def _check(application: Application, folder: Path) -> list[str]:
    """Prints the row, and returns what is wrong."""
    path, problems = folder / "trace", []
    if "Timeline:" not in (folder / "report.txt").read_text():
        problems.append("`run` did not finish its report")
    report = json.loads(mpis.overlaptrace("report", "--json", path, timeout=600).stdout)
    problems += report["gaps"]

    trace = load(path)
    true = application.true_steps((folder / "output.txt").read_text())
    each_rank = analyse(trace).steps["rank"].value_counts()
    found = sorted(set(each_rank.reindex(trace.ranks["rank"], fill_value=0).tolist()))
    if found != [true]:
        problems.append(f"its ranks have {found} steps, not {true}")

    names, wrong = check_names(path, trace)
    problems += [f"wrong name: {name}" for name in wrong] + ["it names no function"] * (not names)
    calls, site = trace.calls["count"].sum(), _user_site(application, report, problems)
    steps = ", ".join(map(str, found))
    print_row([application.title, len(trace.ranks), f"{calls:,}", true, steps, names, len(wrong), site])
    return problems


def main() -> None:
    parser = argparse.ArgumentParser(prog="applications")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(APPLICATIONS)}")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave traces and reports in DIR/NAME")
    parser.add_argument("--check-only", action="store_true", help="check what an earlier run left in DIR")
    options = parser.parse_args()
    if unknown := set(options.names) - APPLICATIONS.keys():
        parser.error(f"no application {', '.join(sorted(unknown))}; choose from {', '.join(APPLICATIONS)}")
    if options.check_only and not options.keep:
        parser.error("--check-only needs --keep")
    chosen = {name: APPLICATIONS[name] for name in options.names or APPLICATIONS}
    _install({"binutils", *OPEN_MPI_PACKAGES}.union(*(one.packages for one in chosen.values())))

    print_header(
        "Application", "Ranks", "Calls", "True steps", "Steps found", "Names", "Wrong names", "User's line"
    )
    problems = []
    with tempfile.TemporaryDirectory(prefix="overlaptrace-applications-") as scratch:
        for name, application in chosen.items():
            folder = (options.keep or Path(scratch)).resolve() / name
            if not options.check_only:
                _record(application, folder)
            problems += [f"{name}: {problem}" for problem in _check(application, folder)]
    if problems:
        sys.exit("\n".join(problems))


main()
