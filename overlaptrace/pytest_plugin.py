"""The pytest plugin: the `overlap` fixture. docs/ci.md shows its use.

Every pytest run of every user imports this module, so it imports nothing heavy until a test asks.
"""

from __future__ import annotations

import os
import re
import zlib
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from overlaptrace.check.fixture import Tracer

_LONGEST_FOLDER_NAME = 100
_SETTINGS = {
    "launcher": "how to start ranks, such as 'srun -n {ranks}' (default: mpiexec)",
    "keep": "the folder for the timelines of failed tests (default: overlaptrace-failures)",
    "inconclusive": "'fail' (default) or 'skip' a test whose overlap assertion is inconclusive",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("overlaptrace")
    for name, meaning in _SETTINGS.items():
        group.addoption(f"--overlap-{name}", metavar=name.upper(), help=meaning)
        parser.addini(f"overlap_{name}", meaning)
    group.addoption("--overlap-update", action="store_true", help="write the baselines that tests name")


def _setting(config: pytest.Config, name: str) -> str | None:
    return config.getoption(f"--overlap-{name}") or config.getini(f"overlap_{name}") or None


def _folder_name(test: str) -> str:
    """The checksum keeps apart tests whose names differ only in what is cut or replaced."""
    readable = re.sub(r"[^\w.-]+", "-", test, flags=re.ASCII).strip("-.")[-_LONGEST_FOLDER_NAME:]
    return f"{readable}-{zlib.crc32(os.fsencode(test)):08x}"


@pytest.fixture
def overlap(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Tracer:
    """Traces MPI jobs: `overlap.run("app.py", ranks=4).assert_no_findings("blocking-test")`."""
    from overlaptrace.check.fixture import Options, Tracer

    config = request.config
    inconclusive = (_setting(config, "inconclusive") or "fail").lower()
    if inconclusive not in ("fail", "skip"):
        raise pytest.UsageError(f"overlap_inconclusive cannot be {inconclusive!r}: expected fail or skip")
    keep = config.rootpath / (_setting(config, "keep") or "overlaptrace-failures")
    options = Options(
        launcher=_setting(config, "launcher"),
        root=config.rootpath,
        keep_in=keep / _folder_name(request.node.nodeid),
        update_baselines=config.getoption("--overlap-update"),
        skip_inconclusive=inconclusive == "skip",
    )
    request.node.overlaptrace_tracer = tracer = Tracer(tmp_path_factory.mktemp("overlaptrace"), options)
    return tracer


# The older kind of wrapper, since a user's pytest may be older than 8.
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    result = (yield).get_result()
    if not (tracer := getattr(item, "overlaptrace_tracer", None)):
        return
    if result.failed:
        for report in tracer.reports:
            try:
                kept = str(report.keep_timeline())
            except Exception as error:  # an error in a hook would end the whole session
                kept = f"It cannot be written ({error}); the trace is in {report.folder}"
            result.sections.append(("overlaptrace timeline", kept))
    if result.when == "teardown":
        tracer.reports.clear()  # pytest keeps every item to the end, and traces are large
