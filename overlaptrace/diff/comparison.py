"""What changed between two profiles, and whether it is more than noise."""

import dataclasses
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from overlaptrace.analysis.thresholds import SMALLEST_FINDING
from overlaptrace.diff.profile import (
    TOTALS,
    Collective,
    Profile,
    Site,
    excess_starvation,
    place,
    setup_differences,
    starved_share_of_step,
)
from overlaptrace.diff.sites import match_findings, match_sites
from overlaptrace.diff.statistics import ZERO, sum_of
from overlaptrace.diff.structure import structural_changes
from overlaptrace.uncertainty import Interval, Measure, change
from overlaptrace.units import format_bytes

SLOWER, FASTER, UNCHANGED, NEW, GONE = "slower", "faster", "no detectable change", "new", "gone"
# Below this, the time of a call is that of the caches and of the recorder.
SMALLEST_CALL_CHANGE_SECONDS = 5e-6
NOTABLE_STARVATION, NOTABLE_CHANGE_OF_WORK = 0.05, 0.05


@dataclass(frozen=True)
class Row:
    name: str
    # Seconds. None where that side has no such line, region or collective.
    before: float | None
    after: float | None
    change: Interval | None
    verdict: str
    was: str | None = None  # its name before, if that differs


@dataclass(frozen=True)
class Diff:
    before: Profile
    after: Profile
    # "totals", "steps", "findings", "lines", "regions", "collectives"
    tables: dict[str, list[Row]]
    # Changes that need no statistics, as sentences.
    structure: list[str]
    warnings: list[str]

    def total(self, name: str) -> Row:
        return next(row for row in self.tables["totals"] if row.name == name)

    @property
    def step(self) -> Row | None:
        """None unless both sides have steps of one loop."""
        return next(iter(self.tables["steps"]), None)

    @property
    def verdict(self) -> str:
        """Of the exposed time, else of the time of a step; "changed" if only parts moved."""
        for row in (self.total("exposed"), self.step):
            if row and row.verdict != UNCHANGED:
                return row.verdict
        parts = [row for rows in self.tables.values() for row in rows if row.verdict != UNCHANGED]
        return "changed" if parts or self.structure else UNCHANGED


class _Pair(NamedTuple):
    name: str
    before: Measure | None
    after: Measure | None
    was: str | None = None


class _Noise(NamedTuple):
    """Seconds that each side may have in excess for reasons that no scatter shows."""

    before: float
    after: float
    relative: bool = False  # as shares of that side's value


def _row(pair: _Pair, comparisons: int, noise: _Noise, smallest: float) -> Row:
    name, before, after, was = pair
    if before is None or after is None:
        return Row(
            name,
            before.mean if before else None,
            after.mean if after else None,
            None,
            GONE if before else NEW,
        )
    found = change(before, after, comparisons)
    down = noise.after * (after.mean if noise.relative else 1)
    up = noise.before * (before.mean if noise.relative else 1)
    # Noise can have added no more than all there is.
    low, high = found.low - min(down, after.mean), found.high + min(up, before.mean)
    found = Interval(found.estimate, low - smallest, high + smallest)
    verdict = SLOWER if found.low > 0 else FASTER if found.high < 0 else UNCHANGED
    return Row(name, before.mean, after.mean, found, verdict, None if was == name else was)


def _table(pairs: list[_Pair], noise: _Noise, smallest: float) -> list[Row]:
    comparisons = max(sum(bool(pair.before and pair.after) for pair in pairs), 1)
    return [_row(pair, comparisons, noise, smallest) for pair in pairs]


def step_row(before: Profile, after: Profile) -> Row | None:
    if not (before.step and after.step and before.step.is_like(after.step)):
        return None
    old, new = before.step.seconds, after.step.seconds
    noise = _Noise(starved_share_of_step(before, after), starved_share_of_step(after, before), relative=True)
    return _row(_Pair("step", old, new), 1, noise, SMALLEST_FINDING * min(old.mean, new.mean))


def unlike_steps(before: Profile, after: Profile) -> str | None:
    if not (before.step and after.step) or before.step.is_like(after.step):
        return None
    old, new = (
        f"{step.count:,.0f} of {step.operations:.3g} operations" for step in (before.step, after.step)
    )
    return f"Steps are not compared, since they may be of different loops: there were {old}, and are {new}."


def _findings(before: Profile, after: Profile, matched: dict[str, str]) -> list[_Pair]:
    """A finding that one side lacks costs nothing there, give or take the least that is reported."""
    return [
        _Pair(
            cost.name, old.seconds if old else ZERO, new.seconds if new else ZERO, old.name if old else None
        )
        for old, new in match_findings(before, after, matched)
        if (cost := new or old)
    ]


def _line(site: Site) -> str:
    """A profile with no source lines labels each by its function."""
    return " ".join(dict.fromkeys([place(site.label, site.user_site), site.calls]))


def _lines(before: Profile, after: Profile, matched: dict[str, str]) -> list[_Pair]:
    old = {matched.get(site.label, (site.label,)): site for site in before.sites if site.exposed}
    pairs = []
    for site in after.sites:
        if site.exposed:
            earlier = old.pop(site.label, None)
            was = _line(earlier) if earlier else None
            pairs.append(_Pair(_line(site), earlier.exposed if earlier else None, site.exposed, was))
    return pairs + [_Pair(_line(site), site.exposed, None) for site in old.values()]


def _in_all(shapes: list[Collective]) -> Measure | None:
    return sum_of([shape.per_call.times(shape.calls) for shape in shapes]) if shapes else None


def _collectives(before: Profile, after: Profile) -> list[_Pair]:
    functions: dict[str, tuple[list[Collective], list[Collective]]] = defaultdict(lambda: ([], []))
    for side, profile in enumerate((before, after)):
        for shape in profile.collectives:
            functions[shape.function][side].append(shape)
    pairs = []
    for function, sides in sorted(functions.items()):
        old, new = ({(shape.bytes, shape.ranks): shape for shape in shapes} for shapes in sides)
        for key in sorted(old.keys() | new.keys()):
            name = f"{function}, {format_bytes(key[0])}, {key[1]} rank{'s' * (key[1] != 1)}"
            earlier, later = (side[key].per_call if key in side else None for side in (old, new))
            pairs.append(_Pair(name, earlier, later))
        # One call may have become several, on other communicators.
        counts = [{key: shape.calls for key, shape in side.items()} for side in (old, new)]
        if old and new and counts[0] != counts[1]:
            pairs.append(_Pair(f"{function}, all calls together", _in_all(sides[0]), _in_all(sides[1])))
    return pairs


def _warnings(before: Profile, after: Profile) -> list[str]:
    warnings = [f"The setups differ: {phrase}." for phrase in setup_differences(before.setup, after.setup)]
    if abs(after.bytes - before.bytes) > NOTABLE_CHANGE_OF_WORK * before.bytes:
        warnings.append(
            f"A rank moved {format_bytes(before.bytes)} before and {format_bytes(after.bytes)} after, "
            "so the totals may cover different amounts of work."
        )
    if unlike := unlike_steps(before, after):
        warnings.append(unlike)
    for name, profile in (("before", before), ("after", after)):
        if profile.kept_share < 1:
            warnings.append(
                f"The sums {name} are scaled up from the {profile.kept_share:.0%} of the run that was kept, "
                "or that an experiment ran as written."
            )
        if (share := profile.starved_seconds / profile.totals["run"].mean) >= NOTABLE_STARVATION:
            warnings.append(
                f"Ranks were kept off their CPUs for up to {min(share, 1):.0%} of the time {name}. "
                "The intervals are wider for it."
            )
    if min(before.runs, after.runs) < 3:
        warnings.append("With three or more runs on each side, smaller changes would show.")
    return warnings


def diff(before: Profile, after: Profile) -> Diff:
    matched = match_sites(before.sites, after.sites)
    runs = before.totals["run"].mean, after.totals["run"].mean
    noise = _Noise(
        excess_starvation(before.starved_seconds, after.starved_seconds),
        excess_starvation(after.starved_seconds, before.starved_seconds),
    )
    smallest = SMALLEST_FINDING * min(runs)

    def comparable(pairs: list[_Pair]) -> list[_Pair]:
        """What a long run lacks may lie in the part that it left out."""
        return [
            pair
            for pair in pairs
            if all(
                side.kept_share == 1 or (part or ZERO).mean
                for side, part in ((before, pair.before), (after, pair.after))
            )
        ]

    def costliest(pairs: list[_Pair]) -> list[Row]:
        def cost(pair: _Pair) -> float:
            return max((pair.before or ZERO).mean, (pair.after or ZERO).mean)

        kept = sorted((pair for pair in comparable(pairs) if cost(pair) >= smallest), key=cost, reverse=True)
        return _table(kept, noise, smallest)

    regions = sorted(before.regions.keys() | after.regions.keys())
    tables = {
        "totals": _table([_Pair(n, before.totals[n], after.totals[n]) for n in TOTALS], noise, smallest),
        "steps": [step] if (step := step_row(before, after)) else [],
        "findings": costliest(_findings(before, after, matched)),
        "lines": costliest(_lines(before, after, matched)),
        "regions": costliest([_Pair(n, before.regions.get(n), after.regions.get(n)) for n in regions]),
        "collectives": _table(
            comparable(_collectives(before, after)),
            _Noise(noise.before / runs[0] * 2, noise.after / runs[1] * 2, relative=True),
            SMALLEST_CALL_CHANGE_SECONDS,
        ),
    }
    tables["findings"] = [_as_finding(row) for row in tables["findings"]]
    structure = [one.sentence for one in structural_changes(before, after, matched) if one.certain]
    return Diff(before, after, tables, structure, _warnings(before, after))


def _as_finding(row: Row) -> Row:
    if row.verdict == UNCHANGED or (row.before and row.after):
        return row
    return dataclasses.replace(row, verdict=NEW if row.after else GONE)
