"""From all windows' hits to findings, ranked by cost, with no second counted twice."""

import dataclasses
from dataclasses import dataclass

import numpy as np
import pandas as pd

from overlaptrace.analysis.cores import Cores
from overlaptrace.analysis.evidence import BASES, Context, Evidence
from overlaptrace.analysis.findings import KINDS, RULE_OF, RULES, lateness
from overlaptrace.analysis.findings.examples import example
from overlaptrace.analysis.findings.hits import PLACE_SHIFT, detected, instance_calls, memberships
from overlaptrace.analysis.findings.rule import Found, Rule
from overlaptrace.analysis.phases import PHASES, STEPS
from overlaptrace.analysis.places import costliest_caller, stack_of
from overlaptrace.analysis.results import CLASSES, Finding, HitBatches
from overlaptrace.analysis.thresholds import LEAST_PHASE_SHARE, SMALLEST_FINDING
from overlaptrace.arrays.columns import Columns, select
from overlaptrace.arrays.sums import Sums, Tally
from overlaptrace.trace import NONE, Trace

MOST_OPERATIONS_SHOWN = 64


@dataclass
class _Candidate:
    rule: Rule
    place: int
    hits: Sums
    group: int = NONE

    @property
    def cost_ns(self) -> float:
        return float(self.hits["cost_ns"].sum())

    @property
    def batches(self) -> np.ndarray:
        return np.unique(self.hits["batch"])


def _precedence(rule: Rule, cost_ns: float) -> tuple[int, int]:
    return -round(cost_ns) * rule.weight, KINDS.index(rule.kind)


def _habitual(hits: Sums, habit: Sums | None) -> Sums:
    """What happened to enough of the like operations of its line to be a habit, and not noise."""
    if habit is None or not len(hits):
        return hits
    habit = habit.over("like")
    like = np.searchsorted(habit["like"], hits["batch"] & (1 << PLACE_SHIFT) - 1)
    return hits.where(np.bincount(like, hits["count"])[like] >= habit["fewest"][like] * (1 - 1e-9))


def _candidates(time: Sums, tables: Tally) -> list[_Candidate]:
    """A trial run is often mostly set-up, which must not hide what a long run would pay in every step."""
    ns = sum(time[name] for name in CLASSES if name != "paused")
    run_ns, steps_ns, found = np.sum(ns), np.sum(ns * (time["phase"] == STEPS)), []
    for rule in RULES:
        if f"{rule.name} sample" not in tables:
            continue
        hits = _habitual(tables[f"{rule.name} hits"], tables.get(f"{rule.name} habit"))
        place = hits["batch"] >> PLACE_SHIFT
        is_costly = np.bincount(place, hits["cost_ns"]) >= max(SMALLEST_FINDING * run_ns, 1)
        if steps_ns >= LEAST_PHASE_SHARE * run_ns:
            in_steps = np.bincount(place, hits["cost_ns"] * (hits["phase"] == STEPS))
            is_costly |= in_steps >= max(SMALLEST_FINDING * steps_ns, 1)
        found += [
            _Candidate(rule, own, hits.where(place == own)) for own in np.flatnonzero(is_costly).tolist()
        ]
    found = [
        own
        for own in found
        if own.hits["count"].sum() >= own.rule.fewest_hits * len(np.unique(own.hits["rank"]))
    ]
    return sorted(found, key=lambda candidate: _precedence(candidate.rule, candidate.cost_ns))


def _owners(
    classes: Columns, kinds: list[str], batches: list[np.ndarray], time: str = "transfer"
) -> tuple[np.ndarray, np.ndarray]:
    """For each class, which of these findings owns this time of it, and which its messages' at either end.

    They come in order of precedence. With no owner, it is their number.
    """
    nobody = len(kinds)
    own, other = (np.full(len(classes[KINDS[0]]), nobody) for _ in range(2))
    for number, kind in reversed(list(enumerate(kinds))):
        if not RULE_OF[kind].has_own_cost and time in ("transfer", RULE_OF[kind].also_counts):
            own[np.isin(classes[kind], batches[number])] = number
            other[np.isin(classes[f"other {kind}"], batches[number])] = number
    # An end keeps its own finding, unless the other end has an earlier one that is the cause of both.
    depth = np.array([*(RULE_OF[kind].depth for kind in kinds), -1])
    return np.where((other < own) & (depth[other] > depth[own]), other, own), np.minimum(own, other)


def _shared_ns(
    candidate: _Candidate, candidates: list[_Candidate], classes: Columns, owner: np.ndarray, tables: Tally
) -> np.ndarray:
    """How much of an own cost each of the findings that have a group counts already."""
    shared, kind = np.zeros(len(candidates) + 1), candidate.rule.kind
    if (sums := tables.get(f"{kind} shared")) is not None:
        row = np.searchsorted(classes["class"], sums["class"])
        is_own = np.isin(classes[kind][row], candidate.batches)
        for other_kind, ns in sums.sums.items():
            holder = owner[row] if other_kind == "transfer" else np.full(len(row), len(candidates))
            for number, other in enumerate(candidates):
                if other.rule.kind == other_kind:
                    holder[np.isin(classes[other_kind][row], other.batches)] = number
            shared += np.bincount(holder, ns * is_own, len(shared))
    return shared[:-1] * [other.group != NONE for other in candidates]


def _group(candidates: list[_Candidate], tables: Tally) -> tuple[list[float], Sums]:
    """Numbers the groups. Returns their costs, and the transfer and overhead that each `cause` owns, by rank.

    The first finding owns an operation. One that finds most of its cost owned joins that one's group.
    """
    classes = select(tables["classes"], np.unique(tables["classes"]["class"], return_index=True)[1])
    kinds, transfer = [candidate.rule.kind for candidate in candidates], tables["transfer"]
    batches = [candidate.batches for candidate in candidates]
    owner, message_owner = _owners(classes, kinds, batches)
    row = np.searchsorted(classes["class"], transfer["class"])
    class_ns, costs = np.bincount(row, transfer["transfer"], len(owner)), list[float]()
    owners = {time: _owners(classes, kinds, batches, time)[0][row] for time in transfer.sums}
    # A cost that may be shared is placed once those that may share it are.
    later = {kind: KINDS.index(kind) for kind in kinds if f"{kind} shared" in tables}
    for number, candidate in sorted(enumerate(candidates), key=lambda pair: later.get(pair[1].rule.kind, 0)):
        if candidate.rule.has_own_cost:
            shared = _shared_ns(candidate, candidates, classes, owner, tables)
            kept_ns = own_ns = max(candidate.cost_ns - shared.sum(), 0.0)
        else:
            ends = [classes[side + candidate.rule.kind] for side in ("", "other ")]
            is_own = np.isin(ends, candidate.batches).any(axis=0)
            by_owner = np.bincount(message_owner[is_own], class_ns[is_own], number + 1)
            shared, kept_ns = by_owner[:number], by_owner[number]
            own_ns = sum(transfer[time][own == number].sum() for time, own in owners.items())
        # Waiting of which a cause counts a part would else show the same seconds in two groups.
        has_cause = candidate.rule.kind in lateness.KINDS and sum(shared) > 0
        if sum(shared) > kept_ns or has_cause:
            candidate.group = candidates[int(np.argmax(shared))].group
        else:
            candidate.group = len(costs)
            costs.append(0.0)
        costs[candidate.group] += float(own_ns)
    by = np.r_[owners["transfer"], owners["overhead"]]
    keys = {"rank": np.tile(transfer["rank"], 2), "cause": np.array([*kinds, ""], object)[by]}
    none = np.zeros(len(row))
    ns = {"transfer": np.r_[transfer["transfer"], none], "overhead": np.r_[none, transfer["overhead"]]}
    return costs, Sums.by(keys, by < len(kinds), **ns)


def _finding(
    trace: Trace, context: Context, cores: Cores, time: Sums, candidate: _Candidate, tables: Tally
) -> Finding:
    rule, hits, batches = candidate.rule.name, candidate.hits, candidate.batches
    worst, sample = (
        select(own := tables[f"{rule} {n}"], np.isin(own["batch"], batches)) for n in ("worst", "sample")
    )
    by = {name.split()[-1]: sums for name, sums in tables.items() if name.startswith(f"{rule} by ")}
    by = {name: sums.where(np.isin(sums["batch"], batches)) for name, sums in by.items()}
    basis = BASES[int(np.bincount(hits["basis"], hits["cost_ns"]).argmax())]
    found = Found(
        trace, context, cores, time, hits, by, pd.DataFrame(sample), worst["longest_ns"].max(), basis
    )
    wording, in_phases = (
        candidate.rule.describe(found),
        np.bincount(hits["phase"], hits["cost_ns"], len(PHASES)),
    )
    # The earliest of the lowest rank, among equals.
    instance = select(worst, np.lexsort((worst["call_end_ns"], worst["rank"], -worst["instance_ns"]))[0])
    site = int(found.cost_by("site").idxmax())
    place = context.places.of_site[site]
    caller = costliest_caller(trace, context.places.of_site == place, found.cost_by("site"))
    return Finding(
        kind=candidate.rule.kind,
        site=wording.site or context.places.labels[place],
        user_site=context.places.user_labels[place],
        stack=stack_of(trace, site),
        example=example(wording.example, trace, site),
        phase=None if in_phases.argmax() == len(PHASES) - 1 else PHASES[in_phases.argmax()],
        steps_seconds=float(in_phases[STEPS]) * 1e-9,
        ranks=tuple(np.unique(hits["rank"]).tolist()),
        seconds=candidate.cost_ns * 1e-9,
        basis=basis,
        count=wording.calls or int(hits["count"].sum()),
        evidence=wording.evidence + caller,
        **{name: getattr(wording, name) for name in ("summary", "remedy", "peer_site", "imbalance", "fix")},
        group=candidate.group,
        group_seconds=0.0,
        worst_rank=int(instance["rank"]),
        start_ns=int(instance["start_ns"]),
        end_ns=int(instance["end_ns"]),
        hits=HitBatches(
            batches, int(instance["call_end_ns"]), float(instance["instance_ns"]), found.cost_by("rank"), rule
        ),
    )


def rank_findings(
    trace: Trace, context: Context, cores: Cores, time: Sums, tables: Tally
) -> tuple[tuple[Finding, ...], Sums]:
    """The findings, worst first, and each rank's transfer and overhead by the kind that explains it."""
    candidates = _candidates(time, tables)
    costs, explained = _group(candidates, tables)
    place = np.argsort(np.argsort(-np.array(costs), kind="stable")).tolist()
    findings = (_finding(trace, context, cores, time, candidate, tables) for candidate in candidates)
    grouped = (
        dataclasses.replace(f, group=place[f.group], group_seconds=costs[f.group] * 1e-9) for f in findings
    )
    return tuple(sorted(grouped, key=lambda finding: finding.group)), explained


def in_window(findings: tuple[Finding, ...], evidence: Evidence) -> tuple[Finding, ...]:
    """With their `costs_ns` and `operations` among this window's."""
    found, placed = {rule.name: own for rule, own in evidence.derived(detected).items()}, []
    for finding in findings:
        if finding.hits and (own := found.get(finding.hits.rule)):
            hits = np.flatnonzero(np.isin(own.batch, finding.hits.batches))
            if own.hits.operations is not None:
                rows, call = own.hits.operations[hits], instance_calls(evidence, own.hits)[hits]
                is_worst = evidence.operations.rank[rows] == finding.worst_rank
                is_worst &= evidence.calls.end_ns[call] == finding.hits.worst_call_end_ns
                finding = dataclasses.replace(
                    finding,
                    operations=tuple(rows[is_worst][:MOST_OPERATIONS_SHOWN].tolist()),
                    costs_ns=pd.Series(own.hits.cost_ns[hits], pd.Index(rows, copy=False), copy=False),
                )
            else:
                costs_ns = pd.Series(own.hits.cost_ns[hits], own.hits.calls[hits])
                if own.hits.of == "calls":
                    finding = dataclasses.replace(finding, call_costs_ns=costs_ns)
                else:
                    finding = dataclasses.replace(finding, kernel_costs_ns=costs_ns)
        placed.append(finding)
    return tuple(placed)


def operation_causes(findings: tuple[Finding, ...], evidence: Evidence) -> pd.Categorical:
    """For each operation, the kind of finding that its transfer time counts under, or ""."""
    ranked = sorted(findings, key=lambda finding: _precedence(RULE_OF[finding.kind], finding.seconds * 1e9))
    kinds, (number, classes) = [finding.kind for finding in ranked], evidence.derived(memberships)
    owner, _ = _owners(classes, kinds, [finding.hits.batches for finding in ranked if finding.hits])
    codes = np.array([*(KINDS.index(kind) + 1 for kind in kinds), 0], np.int8)
    return pd.Categorical.from_codes(codes[owner][number], pd.Index(["", *KINDS]))
