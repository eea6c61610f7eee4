"""Parsed JSON as dataclasses, checked against their annotations."""

import dataclasses
import math
import types
import typing
from typing import Any


def decode(kind: Any, value: Any, where: str) -> Any:
    """`value` as the annotation `kind` describes it. Unknown keys are passed over."""
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType:
        return None if value is None else decode(inner[0], value, where)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(value, dict):
        present = [member for member in dataclasses.fields(kind) if member.name in value]
        return kind(**{m.name: decode(m.type, value[m.name], f"{where}.{m.name}") for m in present})
    if origin is list and isinstance(value, list):
        return [decode(inner[0], item, f"{where}[{number}]") for number, item in enumerate(value)]
    if origin is dict and isinstance(value, dict):
        return {name: decode(inner[1], item, f"{where}.{name}") for name, item in value.items()}
    if kind in (int, float):
        if type(value) in (int, kind) and 0 <= value < math.inf:
            return value
    elif type(value) is kind:
        return value
    raise TypeError(f"{where} cannot be {value!r:.40}")
