from collections.abc import Iterator

from overlaptrace.doctor.checks import Check


def checks(timeout_seconds: float) -> Iterator[Check]:
    yield from ()
