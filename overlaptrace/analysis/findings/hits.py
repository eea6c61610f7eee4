"""Runs the rules on a window, and reduces their hits to small tables.

Whether hits are a habit shows only in the whole run. So they are kept apart by their `batch`: the place that
they name, and the line, side and size class of their operations.
"""

from dataclasses import dataclass, replace

import numpy as np

from overlaptrace import native
from overlaptrace.analysis.account import by_phase
from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.findings import RULES
from overlaptrace.analysis.findings.rule import Hits, Rule
from overlaptrace.analysis.lifetimes import SIZE_CLASSES
from overlaptrace.analysis.phases import STEPS
from overlaptrace.analysis.results import CLASSES
from overlaptrace.analysis.thresholds import SMALLEST_FINDING
from overlaptrace.analysis.unseen_ends import gives_no_finding
from overlaptrace.arrays.columns import Columns, groups, select
from overlaptrace.arrays.sums import Sums, Tally
from overlaptrace.trace import NONE

# The sample of a batch has about this many hits over all windows, and at least this many in each.
SAMPLE_HITS, SAMPLE_HITS_OF_A_WINDOW = 1 << 12, 1 << 5
PLACE_SHIFT = 32


@dataclass(frozen=True)
class Batched:
    hits: Hits
    site: np.ndarray  # of each hit
    batch: np.ndarray


def _likeness(evidence: Evidence) -> np.ndarray:
    own = evidence.lifetimes
    return (evidence.post_place * 2 + own.is_send) * SIZE_CLASSES + own.size_class


def _batched(evidence: Evidence, rule: Rule) -> Batched | None:
    """With the margins' hits. None if the rule had nothing to judge."""
    if not (hits := evidence.derived(rule.detect)):
        return None
    if hits.operations is not None and (is_unknown := evidence.derived(gives_no_finding)).any():
        hits = replace(hits, cost_ns=hits.cost_ns * ~is_unknown[hits.operations])
    site = evidence.site_row(hits.calls) if hits.sites is None else hits.sites
    batch = (evidence.places.of_site.astype(np.int64) * (not rule.is_about_job) << PLACE_SHIFT).take(site)
    if hits.habit and hits.operations is not None:
        batch |= evidence.derived(_likeness).take(hits.operations)
    return Batched(hits, site, batch)


def detected(evidence: Evidence) -> dict[Rule, Batched]:
    return {rule: found for rule in RULES if (found := _batched(evidence, rule))}


def stood_still(evidence: Evidence) -> np.ndarray:
    """For each operation: whether a rule says so of its transfer, and of enough like ones in this window."""
    flags, like = np.zeros(len(evidence.operations), bool), evidence.derived(_likeness)
    for rule in RULES:
        if rule.finds_stalls and (hits := evidence.derived(rule.detect)):
            rows = np.asarray(hits.operations)
            if hits.habit:
                eligible = np.bincount(like.compress(hits.habit.eligible), minlength=like.max(initial=0) + 1)
                rows = rows[np.bincount(own := like[rows])[own] >= eligible[own] * hits.habit.least_share]
            flags[rows] = True
    flags &= ~evidence.derived(gives_no_finding)
    return flags | evidence.lifetimes.of_partner(flags)


def _shares_of_things(evidence: Evidence, hits: Hits, place: np.ndarray) -> np.ndarray:
    """The hits of one thing at one place each count for a part of it."""
    if (thing := hits.things) is None:
        if (rows := hits.operations) is None:
            return np.ones(len(place))
        number, count = evidence.operations.collective[rows], len(evidence.operations)
        thing = np.where(number != NONE, count + number, np.maximum(rows, evidence.lifetimes.partner[rows]))
    return native.run("shares_of_things", thing=thing, place=place)["share"]


def _operation_facts(evidence: Evidence, rows: np.ndarray) -> Columns:
    names = ("size", "inter_node", "nonblocking", "is_send", "is_receive", "is_collective")
    functions = evidence.operations.names("function")
    return {name: getattr(evidence.lifetimes, name)[rows] for name in names} | {
        "weight": evidence.exposure.weight[rows],
        "through_kernel": evidence.movement.through_kernel[rows],
        "on_device": evidence.landed.on_device[rows],
        "function": functions[evidence.operations.function[rows]],
    }


def instance_calls(evidence: Evidence, hits: Hits) -> np.ndarray:
    """An instance is what one call completed."""
    if (rows := hits.operations) is None:
        return hits.calls
    return evidence.last_call_of(rows)


def _worst(evidence: Evidence, found: Batched, worst: np.ndarray, call: np.ndarray) -> Columns:
    """Given the first hit of each batch's costliest instance."""
    hits, place = found.hits, found.batch >> PLACE_SHIFT
    if hits.span_ns:
        start_ns, end_ns, index = *hits.span_ns, np.arange(len(call))
    elif hits.operations is None:
        start_ns, end_ns, index = (
            evidence.arrays[hits.of].start_ns,
            evidence.arrays[hits.of].end_ns,
            call,
        )
    else:
        start_ns, end_ns, index = (
            evidence.operations.post_ns,
            evidence.operations.complete_ns,
            hits.operations,
        )
    members = np.flatnonzero(np.isin(call, call[worst], kind="table"))
    spans = [index[members[(call[members] == call[hit]) & (place[members] == place[hit])]] for hit in worst]
    return {
        "rank": evidence.arrays[hits.of].rank[call[worst]],
        "call_end_ns": evidence.arrays[hits.of].end_ns[call[worst]],
        "start_ns": np.array([start_ns[rows].min() for rows in spans], np.int64),
        "end_ns": np.array([end_ns[rows].max() for rows in spans], np.int64),
    }


def _costly(evidence: Evidence, sums: Sums) -> np.ndarray:
    """The batches at places that cost enough here. One that does in the whole run does in some window."""
    time, place = evidence.derived(by_phase), sums["batch"] >> PLACE_SHIFT
    run_ns, is_costly = sum(time[name] for name in CLASSES if name != "paused"), False
    for own, of_run in ((True, True), (sums["phase"] == STEPS, time["phase"] == STEPS)):
        cost_ns = np.bincount(place, sums["cost_ns"] * own)[place]
        is_costly |= (cost_ns > 0) & (2 * cost_ns >= SMALLEST_FINDING * np.sum(run_ns * of_run))
    return np.unique(sums["batch"][is_costly])


def _tables(evidence: Evidence, found: Batched) -> Tally:
    hits, batch, call = found.hits, found.batch, instance_calls(evidence, found.hits)
    if hits.of == "calls":
        paid_at = evidence.activity.call_end.take(np.where(hits.calls != NONE, hits.calls, call)) - 1
    else:
        paid_at = (
            evidence.activity.axis.at(*(evidence.arrays[hits.of][n][call] for n in ("rank", "end_ns"))) - 1
        )
    owned = (
        evidence.owned[hits.operations]
        if hits.operations is not None
        else evidence.window.holds(evidence.arrays[hits.of].end_ns[call]) | hits.all_owned
    )
    keys = {"batch": batch, "site": found.site, "rank": evidence.arrays[hits.of].rank.take(call)}
    keys |= {"phase": evidence.phases.at(paid_at), "basis": np.broadcast_to(hits.basis, len(batch))}
    things = _shares_of_things(evidence, hits, batch >> PLACE_SHIFT)
    sums = Sums.by(keys, owned, count=None, things=things, cost_ns=hits.cost_ns, **hits.addends)
    tables: dict[str, Sums | Columns] = {"hits": sums}
    for name, key in hits.keys.items():
        tables[f"by {name}"] = Sums.by({"batch": batch, name: key}, owned, cost_ns=hits.cost_ns)
    if hits.habit:
        eligible = np.bincount(evidence.derived(_likeness).compress(hits.habit.eligible & evidence.owned))
        like = np.flatnonzero(eligible)
        tables["habit"] = Sums({"like": like}, {"fewest": eligible[like] * hits.habit.least_share})
    if not len(batches := _costly(evidence, sums)):
        return tables

    counts = sums.over("batch")
    most = max(SAMPLE_HITS // evidence.context.windows, SAMPLE_HITS_OF_A_WINDOW)
    strides = np.ceil(counts["count"][np.searchsorted(counts["batch"], batches)] / most)
    picked = native.run(
        "pick_hits",
        batch=batch,
        owned=owned,
        call=call,
        cost_ns=hits.cost_ns,
        batches=batches,
        strides=strides,
        calls=len(getattr(evidence.trace, hits.of)),
    )
    rows, worst = picked["sample"], picked["worst"]
    tables["worst"] = {"batch": batches, **picked["costs"], **_worst(evidence, found, worst, call)}
    tables["sample"] = {
        **(_operation_facts(evidence, hits.operations[rows]) if hits.operations is not None else {}),
        **select({"batch": batch, "cost_ns": hits.cost_ns, **hits.facts}, rows),
        "stride": strides[np.searchsorted(batches, batch[rows])],
    }
    return tables


def memberships(evidence: Evidence) -> tuple[np.ndarray, Columns]:
    """Operations are of one class if they, and their other ends, are in the same batches of every rule.

    Returns the class of each, and by class its batch of each KIND and its other end's, as "other KIND".
    """
    partner, found = evidence.lifetimes.partner, evidence.derived(detected)
    sharing = {
        rule.kind: own
        for rule, own in found.items()
        if len(own.batch)
        and own.hits.operations is not None
        and (not rule.has_own_cost or own.hits.shared_ns or rule.depth)
    }
    # The last is for NONE.
    own_class, batches = np.zeros(len(partner) + 1, np.int32), {"": np.zeros(1, np.int64)}
    for kind, own in sharing.items():
        rows = np.asarray(own.hits.operations)
        split, member, *_ = groups([own_class.take(rows), own.batch])
        before = own_class[rows[member]]
        own_class[rows] = split + len(batches[""])
        batches = {name: np.r_[values, values[before]] for name, values in batches.items()}
        batches[kind] = np.r_[np.full(len(batches[""]) - len(member), NONE), own.batch[member]]
    joint, member, *_ = groups([own_class[:-1], own_class.take(partner)])
    absent = np.full(len(batches[""]), NONE)
    return joint, {
        side + rule.kind: batches.get(rule.kind, absent)[own_class[rows]]
        for side, rows in (("", member), ("other ", partner[member]))
        for rule in RULES
    }


def _classes(evidence: Evidence) -> Tally:
    """The time of each class by rank, and what else its operations' findings have in common."""
    number, batches = evidence.derived(memberships)
    # The same in all windows.
    name = np.zeros(len(batches[RULES[0].kind]), np.uint64)
    for values in batches.values():
        name = (name ^ name >> np.uint64(29)) * np.uint64(0x9E3779B97F4A7C15) + values.astype(np.uint64)
    name = name.view(np.int64)
    times = {name: getattr(evidence.exposure, f"{name}_ns") for name in ("transfer", "overhead", "stalled")}
    transfer = Sums.by({"class": number, "rank": evidence.operations.rank}, evidence.owned, **times)
    tables = {
        "classes": {"class": name, **batches},
        "transfer": Sums(transfer.keys | {"class": name[transfer["class"]]}, transfer.sums),
    }
    for rule, own in evidence.derived(detected).items():
        if own.hits.shared_ns:
            rows = own.hits.operations
            tables[f"{rule.kind} shared"] = Sums.by(
                {"class": name[number[rows]]}, evidence.owned[rows], **own.hits.shared_ns
            )
    return tables


def tally(evidence: Evidence) -> Tally:
    found = evidence.derived(detected).items()
    tables = {
        f"{rule.name} {name}": table for rule, own in found for name, table in _tables(evidence, own).items()
    }
    return {**tables, **_classes(evidence)}
