"""Calls the compiled loops. Each lies in a C file beside the module that calls it; see kernel.h."""

import ctypes
import re
import struct
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from overlaptrace.resources import loops_library

_Provide = ctypes.CFUNCTYPE(
    None, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_int64, ctypes.c_bool, ctypes.c_void_p
)
_INPUT = -1
_BY_KEY = dict, pd.DataFrame


class _Member(NamedTuple):
    path: str  # "table.column", or the name of a single array
    table: str
    column: str
    dtype: np.dtype | None  # None for `void`, which takes any
    is_array: bool


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str(loops_library()))


@cache
def _members(name: bytes, declaration: bytes) -> tuple[list[_Member], struct.Struct]:
    """From C such as `int32_t *rank, *lane; double rate`. With the layout of the table that has them."""
    members, layout = [], "l"
    for kind, names in re.findall(r"(\w+) ([^;]+)", declaration.decode()):
        dtype = np.dtype(kind.strip("_").lower().removesuffix("_t"))
        for column in names.split(","):
            path = f"{name.decode()}.{column.strip('* ')}".rstrip(".")
            table, _, own = path.rpartition(".")
            members.append(_Member(path, table, own, None if kind == "void" else dtype, "*" in column))
            layout += "P" if "*" in column else dtype.char
    return members, struct.Struct(layout)


def run(kernel: str, /, **arguments: Any) -> dict[str, Any]:
    """The arrays that the kernel made, by name, and a dictionary of them for each table.

    An argument is an array, a number, or anything that holds some by name. An array of another type is
    converted.
    """
    made: dict[str, np.ndarray] = {}
    inputs: list[np.ndarray] = []
    errors: list[BaseException] = []

    def provide(name: bytes, declaration: bytes, rows: int, zeroed: bool, table: int) -> None:
        try:
            members, layout = _members(name, declaration)
            values: list[int | float] = []
            for path, holder, column, dtype, is_array in members:
                if rows == _INPUT:
                    held = arguments[holder] if holder else arguments
                    given = held[column] if isinstance(held, _BY_KEY) else getattr(held, column)
                    inputs.append(array := np.ascontiguousarray(given, dtype))
                elif path in made:
                    (array := made[path]).resize(rows, refcheck=False)  # nothing else has it yet
                else:
                    array = made[path] = np.zeros(rows, dtype) if zeroed else np.empty(rows, dtype)
                values = values or [array.size]
                values.append(array.__array_interface__["data"][0] if is_array else array.item())
            ctypes.memmove(table, layout.pack(*values), layout.size)
        except BaseException as error:  # an exception cannot pass through C
            errors.append(error)

    if not getattr(_library(), kernel)(_Provide(provide)):
        # With no error on record, a signal's came before `provide` could catch it.
        raise errors[0] if errors else KeyboardInterrupt
    results: dict[str, Any] = {}
    for name, array in made.items():
        table, _, column = name.rpartition(".")
        if not name.startswith("_"):
            (results.setdefault(table, {}) if table else results)[column] = array
    return results
