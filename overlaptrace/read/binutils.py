"""addr2line and c++filt. Without them there are no lines, and names stay mangled."""

import re
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

Line = tuple[str, int, str]  # file, line, function

_MANGLED = re.compile(r"_Z[\w.$]+", re.ASCII)


def _output(command: list[str], text: str) -> str:
    try:
        return subprocess.run(command, input=text, capture_output=True, errors="replace", timeout=300).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""


def demangled(names: Iterable[str], parameters: bool = True) -> dict[str, str]:
    plain = {name: name for name in names}
    if mangled := [name for name in plain if _MANGLED.fullmatch(name)]:
        command = ["c++filt"] if parameters else ["c++filt", "--no-params"]
        if len(lines := _output(command, "\n".join(mangled)).splitlines()) == len(mangled):
            plain |= zip(mangled, lines, strict=True)
    return plain


def source_lines(path: Path, addresses: Sequence[int]) -> list[list[Line]]:
    """For each address, the line there and those at which it was inlined. Functions are mangled.

    An address with no line gets nothing, since addr2line then names the nearest symbol before it.
    """
    # Asked once about an inlined static C++ function, addr2line names the function that holds it.
    queries = "".join(f"{address:#x}\n" * 2 for address in addresses)
    output = _output(["addr2line", "--addresses", "--functions", "--inlines", f"--exe={path}"], queries)
    answers = re.split(r"^0x[0-9a-f]+\n", output, flags=re.MULTILINE)[2::2]
    if len(answers) != len(addresses):
        return [[] for _ in addresses]
    return [
        [
            (file, int(line) % 2**31, "" if function == "??" else function)
            for function, file, line in re.findall(r"(.*)\n(.*):(\d+|\?).*\n", answer)
            if line not in ("?", "0")
        ]
        for answer in answers
    ]
