"""Rules, and reading them from flags, a rules file or pyproject.toml."""

import difflib
import json
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from overlaptrace.analysis.findings import KINDS
from overlaptrace.errors import OverlaptraceError
from overlaptrace.units import format_bytes, parse_bytes

DEFAULT_TOLERANCE = 0.05
_LIMITS = ("min-hidden", "max-exposed", "forbid")
_SCOPES = ("region", "file", "size", "min-size", "max-size")
_KEYS = (*_LIMITS, *_SCOPES)
_TOP_KEYS = (*_KEYS, "baseline", "tolerance", "rule", "rules")
_SHARE = re.compile(r"\s*(\d+\.?\d*(?:e[-+]?\d+)?|\.\d+)\s*(%?)\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Scope:
    """The operations that a rule is about."""

    region: str | None = None
    file: str | None = None
    min_bytes: int | None = None
    max_bytes: int | None = None

    def __str__(self) -> str:
        """Words to follow a rule's name, with their leading space."""
        text = f" in region {self.region}" if self.region else ""
        text += f" in {self.file}" if self.file else ""
        least, most = (
            None if size is None else format_bytes(size) for size in (self.min_bytes, self.max_bytes)
        )
        if least and most:
            return f"{text} for {least}" if least == most else f"{text} for {least} to {most}"
        return text + (f" from {least}" if least else f" up to {most}" if most else "")


EVERYTHING = Scope()


@dataclass(frozen=True)
class MinHidden:
    share: float
    scope: Scope = EVERYTHING

    def __str__(self) -> str:
        return f"min-hidden {self.share * 100:g}%{self.scope}"


@dataclass(frozen=True)
class MaxExposed:
    share: float
    scope: Scope = EVERYTHING

    def __str__(self) -> str:
        return f"max-exposed {self.share * 100:g}%{self.scope}"


@dataclass(frozen=True)
class Forbid:
    kind: str
    scope: Scope = EVERYTHING

    def __str__(self) -> str:
        return f"forbid {self.kind}{self.scope}"


@dataclass(frozen=True)
class Baseline:
    path: str
    # How far exposed time may grow, as a share of the baseline's run. With None, only structure is judged.
    tolerance: float | None = DEFAULT_TOLERANCE

    def __str__(self) -> str:
        return f"baseline {self.path}"


Rule = MinHidden | MaxExposed | Forbid | Baseline


def nearest(word: str, valid: Iterable[str]) -> str:
    return difflib.get_close_matches(word, list(valid), n=1, cutoff=0)[0]


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "-", name.strip().lower())


def _share(key: str, value: Any) -> float:
    found = _SHARE.fullmatch(str(value))
    if not found:
        raise OverlaptraceError(f"{key} cannot be {value!r}: expected a share, such as 0.8 or 80%")
    number = float(found[1])
    # An upper limit of 1 would let everything pass, so it is far likelier to mean 1%.
    if not found[2] and number <= 100 and (number > 1 or (number == 1 and key != "min-hidden")):
        raise OverlaptraceError(f"{key} {found[1]} is ambiguous: write {number:g}% or {number / 100:g}")
    share = number / 100 if found[2] else number
    if share > 1:
        raise OverlaptraceError(f"{key} cannot be {value!r}: a share runs from 0 to 1, or from 0% to 100%")
    return share


def _text(key: str, value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise OverlaptraceError(f"{key} cannot be {value!r}: expected a name in quotes")
    return value.strip()


def _kinds(value: Any) -> list[str]:
    entries = value if isinstance(value, list | tuple) else [value]
    kinds = [_plain(word) for entry in entries for word in _text("forbid", entry).split(",") if word.strip()]
    for kind in kinds:
        if kind not in KINDS and kind != "all":
            raise OverlaptraceError(
                f"there is no finding {kind!r}; did you mean {nearest(kind, KINDS)}? "
                f"The findings are {', '.join(KINDS)}; `all` forbids every one."
            )
    return list(KINDS) if "all" in kinds else list(dict.fromkeys(kinds))


def _scope(table: Mapping[str, Any]) -> Scope:
    sizes = {key: parse_bytes(str(table[key])) for key in ("size", "min-size", "max-size") if key in table}
    if "size" in sizes and len(sizes) > 1:
        raise OverlaptraceError("give either size, or min-size and max-size")
    least, most = (sizes.get(key, sizes.get("size")) for key in ("min-size", "max-size"))
    if least is not None and most is not None and least > most:
        raise OverlaptraceError("min-size is above max-size; swap them")
    region, file = (_text(key, table[key]) if key in table else None for key in ("region", "file"))
    return Scope(region, file, least, most)


def _with_plain_keys(table: Mapping[str, Any], valid: tuple[str, ...]) -> dict[str, Any]:
    plain: dict[str, Any] = {}
    for written, value in table.items():
        if (key := _plain(written)) in plain:
            raise OverlaptraceError(f"{key} is given twice; keep one")
        if key in _TOP_KEYS and key not in valid:
            raise OverlaptraceError(f"{key} is for the whole run; move it above the first [[rule]]")
        if key not in valid:
            raise OverlaptraceError(f"unknown key {written!r}; did you mean {nearest(key, valid)}?")
        plain[key] = value
    return plain


def _limits(table: Mapping[str, Any]) -> list[Rule]:
    scope = _scope(table)
    rules: list[Rule] = []
    if "min-hidden" in table:
        rules.append(MinHidden(_share("min-hidden", table["min-hidden"]), scope))
    if "max-exposed" in table:
        rules.append(MaxExposed(_share("max-exposed", table["max-exposed"]), scope))
    rules += [Forbid(kind, scope) for kind in _kinds(table.get("forbid", []))]
    if scope != EVERYTHING and not rules:
        raise OverlaptraceError(f"nothing is asked{scope}; add min-hidden, max-exposed or forbid")
    return rules


def parse_rules(table: Mapping[str, Any], folder: Path = Path()) -> list[Rule]:
    """From the keys of a rules file, which are also the flags. A baseline's path is relative to `folder`."""
    table = _with_plain_keys(table, _TOP_KEYS)
    rules = _limits(table)
    for key in ("rule", "rules"):
        entries = table.get(key, [])
        for number, entry in enumerate(entries if isinstance(entries, list) else [entries], start=1):
            try:
                if not isinstance(entry, dict):
                    raise OverlaptraceError("expected a table; start each with a line [[rule]]")
                if not (more := _limits(_with_plain_keys(entry, _KEYS))):
                    raise OverlaptraceError("nothing is asked; add min-hidden, max-exposed or forbid")
            except OverlaptraceError as error:
                raise OverlaptraceError(f"rule {number}: {error}") from error
            rules += more
    if "baseline" in table:
        written = table.get("tolerance", DEFAULT_TOLERANCE)
        tolerance = None if _plain(str(written)) == "off" else _share("tolerance", written)
        rules.append(Baseline(str(folder / _text("baseline", table["baseline"])), tolerance))
    elif "tolerance" in table:
        raise OverlaptraceError("tolerance is for a baseline; give one beside it")
    return rules


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise OverlaptraceError(f"cannot read the rules in {path}: {error.strerror}") from error
    try:
        text = path.read_text(json.detect_encoding(content))
        return tomllib.loads(text.replace("\N{NO-BREAK SPACE}", " "))  # as pasted from a web page
    except UnicodeDecodeError as error:
        raise OverlaptraceError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise OverlaptraceError(
            f'{path} is not TOML: {error}. Write key = value, and quote text such as "80%" or "1 MiB".'
        ) from error


def _our_section(document: dict[str, Any]) -> Any:
    section: Any = document
    for name in ("tool", "overlaptrace"):
        if not isinstance(section, dict):
            return None
        section = next((value for key, value in section.items() if _plain(key) == name), None)
    return section


def read_rules(path: Path) -> list[Rule]:
    """From the table [tool.overlaptrace] if the file has one, and else from its top level."""
    document = _read_toml(path)
    if (section := _our_section(document)) is None:
        section = {} if path.name == "pyproject.toml" else document
    elif path.name != "pyproject.toml" and (strays := [key for key in document if _plain(key) in _TOP_KEYS]):
        raise OverlaptraceError(f"{path}: {strays[0]} is outside [tool.overlaptrace]; move it in")
    try:
        rules = parse_rules(section, path.parent) if isinstance(section, dict) else []
    except OverlaptraceError as error:
        raise OverlaptraceError(f"{path}: {error}") from error
    if not rules:
        where = " under [tool.overlaptrace]" * (path.name == "pyproject.toml")
        raise OverlaptraceError(
            f"{path} has no rules{where}; add min-hidden, max-exposed, forbid or baseline"
        )
    return rules


def project_rules(start: Path) -> list[Rule]:
    """From the nearest pyproject.toml, in `start` or above it, that has [tool.overlaptrace]."""
    for folder in (start.absolute(), *start.absolute().parents):
        if (path := folder / "pyproject.toml").is_file() and _our_section(_read_toml(path)) is not None:
            return read_rules(path)
    raise OverlaptraceError(
        "there is nothing to check; give --min-hidden, --max-exposed, --forbid, --baseline or --rules, "
        "or put rules under [tool.overlaptrace] in pyproject.toml"
    )
