"""Numbers the imported processes as ranks, and refuses those that cannot be of one run."""

import itertools

import numpy as np
import pandas as pd

from overlaptrace.errors import TraceError
from overlaptrace.read.importers.profile import Profile
from overlaptrace.units import format_seconds

MOST_RANKS = 1 << 20
LONGEST_SPAN_NS = 30 * 86400 * 10**9
# Profilers on one host, or on hosts that keep time by the network, agree far better than this.
MOST_USUAL_OFFSET_NS = 10**9


def numbered(profiles: list[Profile]) -> dict[int, Profile]:
    """A process that does not say its rank takes the lowest that is free."""
    ranks: dict[int, Profile] = {}
    for profile in profiles:
        if profile.rank is None:
            continue
        if not 0 <= profile.rank < MOST_RANKS:
            raise TraceError(f"{profile.path} is damaged: it claims to be rank {profile.rank}")
        if other := ranks.get(profile.rank):
            raise TraceError(
                f"{other.path} and {profile.path} both hold rank {profile.rank}; "
                "import one file for each rank, all from one run"
            )
        ranks[profile.rank] = profile
    unranked: dict[tuple, Profile] = {}
    for profile in (own for own in profiles if own.rank is None):
        other = unranked.setdefault((profile.host, profile.pid, profile.span(), len(profile.work)), profile)
        if other.path != profile.path:
            raise TraceError(f"{other.path} and {profile.path} hold the same process; import one of them")
    free = (rank for rank in itertools.count() if rank not in ranks)
    ranks |= {next(free): profile for profile in profiles if profile.rank is None}
    return dict(sorted(ranks.items()))


def spans_of(ranks: dict[int, Profile]) -> tuple[int, pd.DataFrame]:
    """The earliest time of all, and each rank's first_ns and last_ns from there."""
    spans = [profile.span() for profile in ranks.values()]
    origin = min(first for first, _ in spans)
    if max(last for _, last in spans) - origin > LONGEST_SPAN_NS:
        paths = list(dict.fromkeys(profile.path for profile in ranks.values()))
        raise TraceError(
            f"the events of {paths[0]}{' and the other files' * (len(paths) > 1)} span over 30 days: "
            "they are damaged, or from different runs; import one run at a time"
        )
    rows = [(first - origin, last - origin) for first, last in spans]
    return origin, pd.DataFrame(rows, list(ranks), ["first_ns", "last_ns"])


def check_offsets(profiles: list[Profile], offset_ns: np.ndarray) -> None:
    """Two runs of one program match as well as one does, but only if the clocks are moved."""
    first: dict[str, tuple[Profile, int]] = {}
    for profile, own_ns in zip(profiles, offset_ns.tolist(), strict=True):
        other, other_ns = first.setdefault(profile.host, (profile, own_ns))
        if profile.host and other.path != profile.path and abs(own_ns - other_ns) > MOST_USUAL_OFFSET_NS:
            apart = format_seconds(abs(own_ns - other_ns) * 1e-9)
            raise TraceError(
                f"{other.path} and {profile.path} were recorded {apart} apart on one host, "
                "so they are from different runs; import one run at a time"
            )
