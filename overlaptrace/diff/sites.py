"""Recognises call sites and findings after the source has been edited."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise

from overlaptrace.diff.profile import Cost, Profile, Site
from overlaptrace.diff.statistics import sum_of

Pairs = Iterator[tuple[Site, Site]]


def _if_only_one(before: list[Site], after: list[Site]) -> Pairs:
    if len(before) == len(after) == 1:
        yield before[0], after[0]


def _if_as_many(before: list[Site], after: list[Site]) -> Pairs:
    if len(before) == len(after):
        yield from zip(before, after, strict=True)


def _by_spacing(before: list[Site], after: list[Site]) -> Pairs:
    """Like calls were added or removed. Those that stayed tend to keep their distance from each other."""

    def gaps(sites: list[Site]) -> list[int]:
        return [second.line - first.line for first, second in pairwise(sites)]

    for old, new, length in SequenceMatcher(None, gaps(before), gaps(after), False).get_matching_blocks():
        for step in range(length + 1 if length else 0):
            yield before[old + step], after[new + step]


def _nearest(before: list[Site], after: list[Site]) -> Pairs:
    pairs = [(old, new) for old in before for new in after]
    yield from sorted(pairs, key=lambda pair: abs(pair[0].line - pair[1].line))


# Surest first. Each stage sees only the sites that are still unmatched.
_STAGES: tuple[tuple[Callable[[Site], Hashable], Callable[[list[Site], list[Site]], Pairs]], ...] = (
    (lambda site: (site.file, site.function, site.calls, site.bytes), _if_only_one),
    (lambda site: (site.file, site.function, site.calls), _if_as_many),
    (lambda site: (site.file, site.function, site.calls), _by_spacing),
    (lambda site: (site.file, site.function, site.calls), _nearest),
    (lambda site: (site.file, site.calls), _if_as_many),  # the function was renamed
    (lambda site: (site.function, site.calls), _if_as_many),  # or moved to another file
    (lambda site: site.label, _if_only_one),  # the line now makes another call, or has no debug information
)


def match_sites(before: Sequence[Site], after: Sequence[Site]) -> dict[str, str]:
    """The label in `after` of each site of `before` that is still there."""
    matched: dict[str, str] = {}
    taken: set[str] = set()
    for key, pair_up in _STAGES:
        groups: dict[Hashable, tuple[list[Site], list[Site]]] = defaultdict(lambda: ([], []))
        for side, (sites, done) in enumerate(((before, matched), (after, taken))):
            for site in sorted(sites, key=lambda site: (site.line, site.label)):
                if site.label not in done:
                    groups[key(site)][side].append(site)
        for group in groups.values():
            for old, new in pair_up(*group):
                if old.label not in matched and new.label not in taken:
                    matched[old.label] = new.label
                    taken.add(new.label)
    return matched


def _as_one(costs: list[Cost]) -> Cost:
    if len(costs) == 1:
        return costs[0]
    return dataclasses.replace(costs[0], seconds=sum_of([cost.seconds for cost in costs]), user_site=None)


def match_findings(
    before: Profile, after: Profile, matched: dict[str, str]
) -> Iterator[tuple[Cost | None, Cost | None]]:
    """Each finding with what it was, or became. `matched` is from match_sites."""
    user_sites = match_sites(before.user_sites, after.user_sites)
    groups: dict[Hashable, tuple[list[Cost], list[Cost]]] = defaultdict(lambda: ([], []))
    for cost in after.findings:
        groups[cost.kind, cost.site][1].append(cost)
    # A place that is no MPI call's, such as a kernel's, goes by its name.
    of_calls = {site.label for site in before.sites}
    for cost in before.findings:
        site = matched.get(cost.site, (cost.site,)) if cost.site in of_calls else cost.site
        groups[cost.kind, site][0].append(cost)
    for old, new in groups.values():
        # A side without call stacks cannot tell a line's callers apart.
        if old and new and not (before.user_sites and after.user_sites):
            yield _as_one(old), _as_one(new)
            continue
        unpaired = {cost.user_site: cost for cost in new}
        for cost in old:
            user_site = cost.user_site
            if user_site and cost.site in of_calls:
                user_site = user_sites.get(user_site, "")
            yield cost, unpaired.pop(user_site, None)
        yield from ((None, cost) for cost in unpaired.values())
