"""What a probe found, and its JSON form. docs/probe.md explains each field."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path

from overlaptrace.errors import OverlaptraceError
from overlaptrace.typed_json import decode

SCHEMA = 1
SCOPES = ("intra-node", "inter-node")
FAILURES = ("crash", "hang", "error", "wrong")

CellKey = tuple[str, str, int]  # scope, operation, bytes


@dataclass(frozen=True)
class System:
    mpi: str
    standard: str
    library: str
    hosts: list[str]  # of each rank
    cpu: str
    system: str
    versions: dict[str, str]
    gpu: str | None = None


@dataclass(frozen=True)
class Support:
    operation: str
    memory: str
    result: str
    detail: str = ""


@dataclass(frozen=True, kw_only=True)
class Progress:
    """The fields that default to None come from a trace."""

    scope: str
    operation: str
    bytes: int
    ranks: int
    test_blocks: bool | None = None
    start_transfers: bool | None = None
    messages_together: bool | None = None
    hidden: float | None
    hidden_polling: float | None
    landed_before_test: float | None = None
    tests: int | None = None
    longest_test_seconds: float | None = None
    start_seconds: float | None = None
    alone_seconds: float
    work_seconds: float
    both_seconds: float
    polled_seconds: float
    work_units: int
    off_core: float = 0.0


@dataclass(frozen=True)
class CollectiveTime:
    scope: str
    operation: str
    bytes: int
    ranks: int
    seconds: float


@dataclass(frozen=True)
class Link:
    scope: str
    bytes: int
    one_way_seconds: float
    exchange_seconds: float


@dataclass(frozen=True)
class EagerLimit:
    scope: str
    bytes: int
    at_least: bool  # even the largest size tried was eager


@dataclass(frozen=True)
class Trial:
    """One setting. Its times are relative to the median run with nothing changed."""

    settings: dict[str, str]  # empty for the baseline
    purpose: str
    verdict: str  # "baseline", "faster", "slower", "same", "unclear", "unrepeated" or "failed"
    relative_time: float | None
    repeats: list[float]
    hidden: float | None
    detail: str = ""


@dataclass(frozen=True)
class Probe:
    system: System
    command: str = ""
    settings: dict[str, str] = field(default_factory=dict)
    seconds: float = 0.0
    progress: list[Progress] = field(default_factory=list)
    support: list[Support] = field(default_factory=list)
    collectives: list[CollectiveTime] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    eager_limits: list[EagerLimit] = field(default_factory=list)
    ranking: list[Trial] = field(default_factory=list)  # best first
    notes: list[str] = field(default_factory=list)


def to_json(probe: Probe) -> str:
    return json.dumps({"schema": SCHEMA, "kind": "probe", **dataclasses.asdict(probe)}, indent=1) + "\n"


def load(path: Path) -> Probe:
    remedy = "save one with `overlaptrace probe -o FILE.json -- LAUNCHER`"
    try:
        saved = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise OverlaptraceError(f"{path} is not JSON ({error}); {remedy}") from error
    if not isinstance(saved, dict) or saved.get("kind") != "probe":
        raise OverlaptraceError(f"{path} is not a saved probe; {remedy}")
    if saved.get("schema") != SCHEMA:
        raise OverlaptraceError(
            f"{path} has probe schema {saved.get('schema')!r}, and this overlaptrace reads {SCHEMA}; "
            "run the probe again, or use the version that wrote it"
        )
    try:
        return decode(Probe, saved, "probe")
    except TypeError as error:
        raise OverlaptraceError(f"{path} is damaged: {error}; {remedy}") from error
