"""The baseline file: a Profile as JSON, with one line for each finding, site and collective."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from overlaptrace.diff.profile import TOTALS, Profile
from overlaptrace.errors import OverlaptraceError
from overlaptrace.outputs import write_text
from overlaptrace.typed_json import decode

SCHEMA = 2
_REMEDY = "write one with `overlaptrace baseline DIR -o FILE`"
_LARGEST_NUMBER = 1e30


def _rounded(value: Any) -> Any:
    """More digits would only be noise in a diff."""
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_rounded(item) for item in value]
    if isinstance(value, float):
        value = float(f"{value:.3g}")
        return int(value) if value.is_integer() else value
    return value


def _block(value: Any) -> str:
    if isinstance(value, dict) and value:
        lines, ends = [f"{json.dumps(key)}: {json.dumps(item)}" for key, item in value.items()], "{}"
    elif isinstance(value, list) and value:
        lines, ends = [json.dumps(item) for item in value], "[]"
    else:
        return json.dumps(value)
    return ends[0] + ",".join(f"\n    {line}" for line in lines) + f"\n  {ends[1]}"


def _filled(entry: dict[str, Any]) -> dict[str, Any]:
    return {key: item for key, item in entry.items() if item is not None}


def to_json(profile: Profile) -> str:
    saved = {"schema": SCHEMA, "kind": "baseline", **_rounded(dataclasses.asdict(profile))}
    for key in ("findings", "sites", "user_sites"):
        saved[key] = list(map(_filled, saved[key]))
    saved["selection"] = _filled(saved["selection"])
    return "{" + ",".join(f'\n  "{key}": {_block(value)}' for key, value in saved.items()) + "\n}\n"


def write_baseline(profile: Profile, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_text(path, to_json(profile))


def _bounded(text: str) -> int | float:
    if not abs(number := json.loads(text)) < _LARGEST_NUMBER:
        raise ValueError(f"{text:.20} is too large")
    return number


def read_baseline(path: Path) -> Profile:
    content = path.read_bytes()
    try:
        saved = json.loads(content, parse_int=_bounded, parse_float=_bounded)
    except (ValueError, RecursionError) as error:
        cause = "holds a merge conflict" if b"<<<<<<<" in content else f"is not JSON ({error})"
        raise OverlaptraceError(f"{path} {cause}; {_REMEDY}") from error
    if not isinstance(saved, dict) or saved.get("kind") != "baseline":
        raise OverlaptraceError(f"{path} is not a baseline; {_REMEDY}")
    if saved.get("schema") not in range(1, SCHEMA + 1):
        raise OverlaptraceError(
            f"{path} has baseline schema {saved.get('schema')!r}, and this overlaptrace reads up to "
            f"{SCHEMA}; upgrade overlaptrace, or {_REMEDY}"
        )
    try:
        profile: Profile = decode(Profile, saved, "baseline")
    except (TypeError, OverlaptraceError) as error:
        raise OverlaptraceError(f"{path} is damaged: {error}; {_REMEDY}") from error
    if not profile.totals.keys() >= set(TOTALS) or not profile.totals["run"].mean or not profile.runs:
        raise OverlaptraceError(f"{path} is damaged: it lacks its totals; {_REMEDY}")
    if profile.step and not profile.step.seconds.mean:
        raise OverlaptraceError(f"{path} is damaged: its step takes no time; {_REMEDY}")
    return profile
