"""Calls the compiled loops. Each lies in a C file beside the module that calls it; see kernel.h."""

import ctypes
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from overlaptrace.resources import loops_library


class _Array(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("length", ctypes.c_int64), ("given", ctypes.c_bool))


_Provide = ctypes.CFUNCTYPE(
    None, ctypes.c_char_p, ctypes.c_char, ctypes.c_int64, ctypes.c_bool, ctypes.POINTER(_Array)
)
_INPUT = -1


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str(loops_library()))


def _argument(arguments: Mapping[str, Any], name: str) -> Any:
    table, _, column = name.rpartition(".")
    holder = arguments[table] if table else arguments
    value = holder[column] if isinstance(holder, Mapping | pd.DataFrame) else getattr(holder, column)
    if isinstance(value, pd.Series):
        value = value.array
    return value.codes if isinstance(value, pd.Categorical) else value


def run(kernel: str, /, **arguments: Any) -> dict[str, Any]:
    """The arrays that the kernel made, by name; those named `table.column` as a dictionary for each table.

    An argument is an array, a number or a table of arrays. An array of another type is converted.
    """
    made: dict[str, np.ndarray] = {}
    inputs: list[np.ndarray] = []
    errors: list[BaseException] = []

    def provide(raw_name: bytes, code: bytes, length: int, zeroed: bool, answer: Any) -> None:
        try:
            name = raw_name.decode()
            if length == _INPUT:
                inputs.append(array := np.ascontiguousarray(_argument(arguments, name), code.decode()))
            elif name not in made:
                array = made[name] = (np.zeros if zeroed else np.empty)(length, code.decode())
            elif length <= len(made[name]):
                array = made[name] = made[name][:length]
            else:
                array = np.zeros(length, code.decode())
                array[: len(made[name])] = made[name]
                made[name] = array
            answer[0] = _Array(array.__array_interface__["data"][0], array.size, True)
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
