"""A few lines that show a remedy, in the program's language. They stand in examples.toml."""

import re
import tomllib
from functools import cache
from pathlib import Path

from overlaptrace.analysis.places import stack_of
from overlaptrace.trace import Trace
from overlaptrace.trace.functions import FORTRAN_PROCEDURE

_FORTRAN_FILE = re.compile(r"(?i).*\.f(or|pp|\d\d)?")


@cache
def examples() -> dict[str, dict[str, str]]:
    """By name, then by language: "c", which serves C++ too, "fortran" or "python"."""
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def _language(trace: Trace, site: int) -> str:
    if not (stack := stack_of(trace, site)):
        return "python" if trace.command.endswith(".py") else "c"
    frame = stack[max(trace.sites["user_frame"].iat[site], 0)]
    if frame.file.endswith((".py", ".ipynb")) or frame.file.startswith("<"):
        return "python"
    # Without debug information, Fortran shows in the names that its compilers give.
    by_name = not frame.file and any(
        own.function in ("MAIN_", "MAIN__") or FORTRAN_PROCEDURE.fullmatch(own.function) for own in stack
    )
    return "fortran" if by_name or _FORTRAN_FILE.fullmatch(frame.file) else "c"


def example(name: str, trace: Trace, site: int) -> str | None:
    if not name:
        return None
    forms = examples()[name]
    return forms.get(_language(trace, site), forms["python"]).strip("\n")
