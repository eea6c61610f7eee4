"""The samples that ship with overlaptrace. Each describes itself in the first line of its header."""

from dataclasses import dataclass
from pathlib import Path

from overlaptrace.errors import OverlaptraceError

_SOURCES = (".py", ".c", ".cpp", ".cu", ".f90")


@dataclass(frozen=True)
class Sample:
    name: str
    path: Path
    summary: str


def samples_in(folder: Path) -> list[Sample]:
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in _SOURCES)
    return [Sample(str(path.relative_to(folder)), path, _summary(path)) for path in paths]


def _summary(path: Path) -> str:
    lines = (line for line in path.read_text(encoding="utf-8").splitlines() if not line.startswith("#!"))
    texts = (line.lstrip('/*#!" \t').removesuffix("*/").removesuffix('"""').strip() for line in lines)
    return next(filter(None, texts), "")


def find(samples: list[Sample], name: str) -> Sample:
    """By its name in the listing. The suffix may be left out if that leaves one choice."""
    matches = [sample for sample in samples if name in (sample.name, sample.path.name, sample.path.stem)]
    if len(matches) != 1:
        problem = "could be several samples" if matches else "is not a sample"
        choices = ", ".join(sample.name for sample in matches or samples)
        raise OverlaptraceError(f"{name!r} {problem}; choose from {choices}")
    return matches[0]


def copy_out(sample: Sample, destination: Path) -> Path:
    """Into a folder, or to a file's name. An existing file is never replaced."""
    target = destination / sample.path.name if destination.is_dir() else destination
    try:
        with target.open("xb") as file:
            file.write(sample.path.read_bytes())
    except FileExistsError as error:
        raise OverlaptraceError(
            f"{target} exists already; remove it, or name another place with -o"
        ) from error
    except OSError as error:
        raise OverlaptraceError(
            f"cannot write {target}: {error.strerror}; name another place with -o"
        ) from error
    return target
