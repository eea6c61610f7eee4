"""Tells a launcher and its options from the program that it would start, and from the program's own."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

LAUNCHERS = ("mpiexec", "mpirun", "prterun", "orterun", "srun", "aprun", "jsrun", "lrun", "ibrun", "flux")
# They run the rest of their command line.
_WRAPPERS = re.compile(
    r"env|time|timeout|(io)?nice|nohup|stdbuf|setsid|setarch|taskset|numactl|chrt|prlimit|unshare|nsenter|ip"
    r"|sudo|salloc|(ba|da|z)?sh"
)
_TWO_VALUES = re.compile(r"--?(g?env|(g|prte|pmix|o)?mca)")
_NO_VALUE = re.compile(
    r"-[a-zA-Z]\d+|.*=.*|--?([lv]|verbose|quiet|label|oversubscribe|allow-run-as-root|use-hwthread-cpus"
    r"|tag-output|report-bindings|prepend-rank|g?env(all|none)|exclusive|exact|overlap|unbuffered|pty)"
)
# Their values may well be the names of programs, as in `-p test`.
_ONE_VALUE = re.compile(
    r"-[AJpCwMoex]|--?(job-name|partition|account|qos|comment|export|launcher|bootstrap|hosts?|(map|bind|rank)-(by|to)"
    r"|.*(exec|agent|prolog|epilog))"
)


def _name(word: str) -> str:
    return Path(word).name.split(".")[0]


def find_launcher(words: Sequence[str]) -> int | None:
    """Its position, at the start or behind wrappers such as `env` and `time`."""
    for at, word in enumerate(words):
        if _name(word) in LAUNCHERS:
            return at
        is_script = at > 0 and _name(words[at - 1]).endswith("sh") and os.path.isfile(word)
        if not _WRAPPERS.fullmatch(Path(word).name) and (at == 0 or is_script or shutil.which(word)):
            return None
    return None


def _values_taken(option: str, following: str) -> int:
    if _TWO_VALUES.fullmatch(option) and "=" not in following:
        return 2
    if _NO_VALUE.fullmatch(option) or following.startswith("-"):
        return 0
    return 1 if _ONE_VALUE.fullmatch(option) or not shutil.which(following) else 0


def option_ranges(words: Sequence[str], launcher: int) -> list[range]:
    """Where the launcher's own options are: a range before each program, which colons part."""
    first = launcher + 1 + (_name(words[launcher]) == "flux")  # its subcommand
    ranges = []
    for start in (first, *(at + 1 for at in range(first, len(words)) if words[at] == ":")):
        at = start
        while at < len(words) and words[at].startswith("-"):
            at += 1 + _values_taken(words[at], words[at + 1] if at + 1 < len(words) else "")
        ranges.append(range(start, min(at, len(words))))
    return ranges


def split(command: Sequence[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The launcher's words and the first program's. Either may be empty."""
    words = tuple(command)
    if (launcher := find_launcher(words)) is None:
        return (), words
    at = option_ranges(words, launcher)[0].stop
    program = words[at:]
    return words[:at], program[: program.index(":")] if ":" in program else program


def default_launcher() -> tuple[str, ...]:
    # The mpich wheel puts its launcher beside this Python, which need not be on PATH.
    places = os.pathsep.join([os.environ.get("PATH", ""), str(Path(sys.executable).parent)])
    found = (shutil.which(name, path=places) for name in ("mpiexec", "mpirun", "srun"))
    return next(((path,) for path in found if path), ())
