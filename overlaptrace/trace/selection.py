"""Which part of a run is asked for. analysis/selection.py applies it."""

from dataclasses import dataclass, field

from overlaptrace.errors import OverlaptraceError
from overlaptrace.units import format_seconds


def _on_the_ruler(time_ns: int) -> str:
    """With as many digits as it takes, since the two ends of a short window look alike in three."""
    unit, size = next((u for u in (("s", 10**9), ("ms", 10**6), ("µs", 10**3)) if time_ns >= u[1]), ("", 0))
    return (
        f"{time_ns / size:.9f}".rstrip("0").rstrip(".") + f" {unit}"
        if size
        else format_seconds(time_ns / 1e9)
    )


@dataclass(frozen=True)
class Selection:
    """The moments that meet every condition given. Steps count from 1, and both ends are included."""

    start_ns: int | None = None
    end_ns: int | None = None
    first_step: int | None = None
    last_step: int | None = None
    region: str | None = None
    # Which launch of a folder to read. It is no condition on the moments of that one.
    job: int | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if self.end_ns is not None and self.end_ns <= (self.start_ns or 0):
            raise OverlaptraceError("the selection holds no time; give a start before its end")
        if any(step is not None and step < 1 for step in (self.first_step, self.last_step)):
            raise OverlaptraceError("steps count from 1")
        if self.first_step and self.last_step and self.first_step > self.last_step:
            raise OverlaptraceError(
                f"step {self.first_step} comes after step {self.last_step}; give the first one first"
            )

    def __bool__(self) -> bool:
        return self != WHOLE_RUN

    @property
    def has_steps(self) -> bool:
        return bool(self.first_step or self.last_step)

    def repeats(self, other: "Selection") -> bool:
        """Whether it has each kind of condition that `other` has, just as `other` does."""
        return (
            other.start_ns in (None, self.start_ns)
            and other.end_ns in (None, self.end_ns)
            and other.region in (None, self.region)
            and (
                not other.has_steps
                or (other.first_step, other.last_step) == (self.first_step, self.last_step)
            )
        )

    def __str__(self) -> str:
        """Words that follow "of"."""
        first, last = self.first_step or 1, self.last_step
        steps = f"step {first}" if first == last else f"steps {first} to {last or 'the last'}"
        parts = [f"region {self.region}"] * (self.region is not None) + [steps] * self.has_steps
        ends = (("from", self.start_ns), ("to" if self.start_ns is not None else "up to", self.end_ns))
        times = [f"{word} {_on_the_ruler(time)}" for word, time in ends if time is not None]
        return " ".join([" in ".join(parts) or ("the run" if times else "the whole run"), *times])


WHOLE_RUN = Selection()
