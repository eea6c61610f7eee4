"""Tells a launcher and its options from the program that it would start."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from overlaptrace.record.launchers import is_launcher

_TWO_VALUES = re.compile(r"--?(g?env|(g|prte|pmix|o)?mca)")
_NO_VALUE = re.compile(
    r"-[a-zA-Z]\d+|.*=.*|--?([lvq]|verbose|quiet|label|oversubscribe|allow-run-as-root|use-hwthread-cpus"
    r"|tag-output|report-bindings|prepend-rank|g?env(all|none)|exclusive|exact|overlap|unbuffered|pty)"
)
_TAKES_A_PROGRAM = re.compile(r".*(exec|agent|prolog|epilog)")


def default_launcher() -> tuple[str, ...]:
    # The mpich wheel puts its launcher beside this Python, which need not be on PATH.
    places = os.pathsep.join([os.environ.get("PATH", ""), str(Path(sys.executable).parent)])
    found = (shutil.which(name, path=places) for name in ("mpiexec", "mpirun", "srun"))
    return next(((path,) for path in found if path), ())


def _values_taken(option: str, following: str) -> int:
    if _TWO_VALUES.fullmatch(option) and "=" not in following:
        return 2
    if _NO_VALUE.fullmatch(option):
        return 0
    # Of an unknown option, a bare word is the value, as in `-p test`; the path of a program is not.
    is_program = os.sep in following and shutil.which(following) and not _TAKES_A_PROGRAM.fullmatch(option)
    return 0 if is_program or following.startswith("-") else 1


def split(command: Sequence[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The launcher's words and the first program's. Either may be empty."""
    words = tuple(command)
    start = next((i for i, word in enumerate(words) if is_launcher(word)), None)
    if start is None:
        return (), words
    at = start + 1 + (Path(words[start]).name == "flux")  # its subcommand
    while at < len(words) and words[at].startswith("-"):
        at += 1 + _values_taken(words[at], words[at + 1] if at + 1 < len(words) else "")
    program = words[at:]
    return words[:at], program[: program.index(":")] if ":" in program else program
