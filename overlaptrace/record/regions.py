"""`overlaptrace.region`: names a range of a thread's time, and does next to nothing when not traced."""

import functools
import os
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def _find_recorder() -> Any:
    if "OVERLAPTRACE_DIR" not in os.environ:
        return None
    import ctypes

    # PyDLL keeps the GIL, so marking a region lets no other thread in.
    process = ctypes.PyDLL(None)
    return process if hasattr(process, "overlaptrace_region_begin") else None


_recorder = _find_recorder()
_numbers: dict[str, int] = {}


class region:
    """Marks a range, as a context manager or a decorator.

        with overlaptrace.region("stencil"):
            ...

    Time in a region counts as compute on any thread. Regions are recorded once MPI has started.
    """

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f'a region takes a name, as in region("stencil"), not {type(name).__name__}')
        self.name = name

    def __enter__(self) -> None:
        if _recorder is not None:
            if not (number := _numbers.get(self.name)):
                text = self.name.replace("\0", " ").encode(errors="replace")
                number = _numbers[self.name] = _recorder.overlaptrace_region_name(text)
            _recorder.overlaptrace_region_begin(number)

    def __exit__(self, *exception: object) -> None:
        if _recorder is not None:
            _recorder.overlaptrace_region_end()

    def __call__(self, function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        if _recorder is None:
            return function

        @functools.wraps(function)
        def marked(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
            with self:
                return function(*arguments, **keywords)

        return marked
