"""A profile: the little of one or several runs that a comparison needs. Times are seconds for each rank."""

from dataclasses import dataclass, field

from overlaptrace.trace.selection import WHOLE_RUN, Selection
from overlaptrace.uncertainty import Measure


@dataclass(frozen=True)
class Setup:
    program: str
    mpi: str
    ranks: int
    hosts: int
    watch: str
    settings: dict[str, str]


@dataclass(frozen=True)
class Habits:
    """How the program treats the operations that one line posts. Hardly any of this depends on timing."""

    window_seconds: float  # the median compute between post and completion
    polled: float  # the share of them with a failed Test early in that compute
    inter_node: bool
    test_blocks: bool | None


@dataclass(frozen=True)
class Site:
    label: str
    file: str  # without its folder, which differs between checkouts
    line: int
    function: str
    calls: str  # the MPI functions called there
    bytes: int  # the median size of what it posts or completes
    # Of a line that posts operations: the time exposed on their account.
    exposed: Measure | None = None
    habits: Habits | None = None
    user_site: str | None = None  # of a library's line that only one of the user's lines leads to


@dataclass(frozen=True)
class Cost:
    """A finding."""

    kind: str
    site: str
    posted_at: list[str]  # the lines that post its operations, the costliest first
    seconds: Measure
    user_site: str | None = None  # where it differs from `site`

    @property
    def name(self) -> str:
        return f"{self.kind} at {place(self.site, self.user_site)}"


@dataclass(frozen=True)
class Step:
    """The typical step after warm-up."""

    count: float
    operations: float  # that a rank posts in one
    seconds: Measure
    exposed_seconds: float

    def is_like(self, other: "Step") -> bool:
        """Of one loop: a longer job has more of the same steps, and a changed one has as many."""
        counts, operations = (self.count, other.count), (self.operations, other.operations)
        return any(max(pair) <= (1 + _ALIKE) * min(pair) for pair in (counts, operations))


@dataclass(frozen=True)
class Collective:
    function: str
    bytes: int  # rounded to a power of two
    ranks: int
    calls: float
    # Transfer and overhead, without the wait for the last rank to arrive.
    per_call: Measure  # on the rank that pays most


@dataclass(frozen=True)
class Profile:
    setup: Setup
    runs: int
    # The amount of work: of a mean rank, and how far the busiest rank's exceeds that.
    compute_seconds: float
    imbalance_seconds: float
    operations: float
    bytes: float
    # The most that the ranks' lack of a CPU can have added to the exposed time.
    starved_seconds: float
    hidden_low: float | None
    hidden_high: float | None
    # "run", "exposed", "waiting" and "transfer"
    totals: dict[str, Measure]
    findings: list[Cost]
    sites: list[Site]
    regions: dict[str, Measure]
    collectives: list[Collective]
    # Baselines of schema 1 lack the rest.
    step: Step | None = None
    # The user's lines that lead to calls in a library, so that they too are recognised after edits.
    user_sites: list[Site] = field(default_factory=list)
    selection: Selection = WHOLE_RUN
    kept_share: float = 1.0  # of the time of a run that outgrew --max-size, or of an experiment


TOTALS = ("run", "exposed", "waiting", "transfer")
# Two sides that starve alike are alike on average, but not run by run. This much of it counts as noise.
_NOISE_IN_COMMON_STARVATION = 0.1
# Counts that differ by no more than this share are those of one loop.
_ALIKE = 0.2


def place(site: str, user_site: str | None) -> str:
    """It leads with the user's line, where a library made the call."""
    return site if user_site in (None, site) else f"{user_site} via {site}"


def excess_starvation(seconds: float, other_seconds: float) -> float:
    """How much more exposed time one side may have than the other for lack of a CPU alone."""
    return max(seconds - other_seconds, 0) + _NOISE_IN_COMMON_STARVATION * min(seconds, other_seconds)


def starved_share_of_step(profile: Profile, other: Profile) -> float:
    """How much of one side's step may be due to the lack of a CPU, beyond the other side's."""
    shares = (side.starved_seconds / side.totals["run"].mean for side in (profile, other))
    # Twice the run's share, since it need not fall evenly.
    return min(2 * excess_starvation(*shares), 1.0)


def setup_differences(before: Setup, after: Setup) -> list[str]:
    """One phrase for each, such as 'the rank count was 2 and is 4'."""
    names = {
        "program": "the program",
        "mpi": "the MPI",
        "ranks": "the rank count",
        "hosts": "the host count",
        "watch": "--watch",
    }
    pairs = [(name, getattr(before, key), getattr(after, key)) for key, name in names.items()]
    pairs += [
        (name, before.settings.get(name, "unset"), after.settings.get(name, "unset"))
        for name in sorted(before.settings.keys() | after.settings.keys())
    ]
    return [
        f"{name} was {old or 'unknown'} and is {new or 'unknown'}" for name, old, new in pairs if old != new
    ]
