"""From the Analysis of one run to its Profile. `merge` takes one or several of these."""

import os
from dataclasses import replace

import numpy as np
import pandas as pd

from overlaptrace.analysis.library import library
from overlaptrace.analysis.places import UNKNOWN_PLACE
from overlaptrace.analysis.results import Analysis, Finding
from overlaptrace.analysis.selection import Selected
from overlaptrace.diff.operations import Operations
from overlaptrace.diff.profile import Collective, Cost, Habits, Profile, Setup, Site, Step
from overlaptrace.diff.statistics import Measure, typical_of
from overlaptrace.trace import COMMUNICATION_ROLES, NONE, LeftOut, Trace
from overlaptrace.trace.selection import WHOLE_RUN, Selection

MOST_REGIONS = 50
# A scheduler hands out other devices to each job.
_PLACEMENT = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK")


def _setup(trace: Trace) -> Setup:
    return Setup(
        program=trace.command,
        mpi=library(trace).name,
        ranks=len(trace.ranks),
        hosts=len(set(filter(None, trace.hosts))),
        watch=trace.watch,
        settings={name: value for name, value in sorted(trace.settings.items()) if name not in _PLACEMENT},
    )


def _windows(operations: Operations) -> tuple[np.ndarray, np.ndarray]:
    """For each operation: the compute in its lifetime, and whether a Test failed in the first half of it."""
    calls, compute = operations.trace.calls, operations.axis.intervals(operations.analysis.compute)
    tests = calls[calls["empty"] & (calls["role"] == "test")]
    starts = np.r_[np.sort(operations.axis.at(tests["rank"], tests["start_ns"])), np.iinfo(np.int64).max]
    first_test = np.minimum(starts[np.searchsorted(starts, operations.post)], operations.complete)
    window = compute.within(operations.post, operations.complete)
    return window * 1e-9, compute.within(first_test, operations.complete) > window / 2


def _calls(trace: Trace) -> pd.DataFrame:
    """Each site and function that communicates, once."""
    communicates = trace.calls["role"].isin(COMMUNICATION_ROLES) & Selected(trace).touches(trace.calls)
    return trace.calls.loc[communicates, ["site", "function"]].drop_duplicates()


def _user_sites(operations: Operations, calls: pd.DataFrame) -> list[Site]:
    sites = []
    for _, members in calls.groupby(operations.user_labels[calls["site"]]):
        if frame := operations.user_frames[members["site"].iat[0]]:
            functions = " ".join(sorted(set(members["function"])))
            sites.append(
                Site(frame.label, os.path.basename(frame.file), frame.line, frame.function, functions, 0)
            )
    return sites


def _sites(operations: Operations, calls: pd.DataFrame) -> list[Site]:
    trace, analysis = operations.trace, operations.analysis
    rows = np.flatnonzero(operations.communicates & operations.is_mpi)
    posted, completed = (
        pd.Series(rows).groupby(operations.labels[site[rows]]).indices
        for site in (operations.post_site, operations.complete_site)
    )
    window, polled = _windows(operations)
    inter_node = analysis.costs["inter_node"].to_numpy(bool)
    test_blocks = dict(zip(analysis.progress["site"], analysis.progress["test_blocks"], strict=True))

    sites = []
    for label, members in calls.groupby(operations.labels[calls["site"]]):
        place = trace.sites.iloc[members["site"].iat[0]] if label != UNKNOWN_PLACE else None
        own = rows[posted.get(label, rows[:0])]
        handled = own if len(own) else rows[completed.get(label, rows[:0])]
        callers = set(operations.user_labels[members["site"]])
        exposed = habits = None
        if len(own):
            exposed = operations.total(operations.exposed_ns, own)
            habits = Habits(
                float(np.median(window[own])),
                float(polled[own].mean()),
                bool(inter_node[own].mean() > 0.5),
                test_blocks.get(label),
            )
        sites.append(
            Site(
                label=str(label),
                file="" if place is None else os.path.basename(place["file"]),
                line=0 if place is None else int(place["line"]),
                function="" if place is None else place["function"],
                calls=" ".join(sorted(set(members["function"]))),
                bytes=int(np.median(operations.size[handled])) if len(handled) else 0,
                exposed=exposed,
                habits=habits,
                user_site=callers.pop() or None if len(callers) == 1 else None,
            )
        )
    return sites


def user_site_of(finding: Finding) -> str | None:
    """Where it differs from the finding's site."""
    user_site = getattr(finding, "user_site", None)
    return None if user_site == finding.site else user_site


def _cost(operations: Operations, finding: Finding) -> Cost:
    costs = operations.costs_of(finding)
    rows = np.flatnonzero(costs)
    by_line = pd.Series(costs[rows]).groupby(operations.labels[operations.post_site[rows]]).sum()
    lines = by_line[by_line >= by_line.max() / 4].sort_values(ascending=False).index
    seconds = operations.whole(costs, finding.seconds)
    return Cost(finding.kind, finding.site, list(map(str, lines)), seconds, user_site_of(finding))


def _step(operations: Operations) -> Step | None:
    steps = operations.analysis.steps
    if not steps["warm_up"].all():
        steps = steps[~steps["warm_up"]]
    start, end = (operations.axis.at(steps["rank"], steps[edge]) for edge in ("start_ns", "end_ns"))
    posts = np.sort(operations.post[operations.communicates])
    of_ranks = pd.DataFrame(
        {
            "seconds": (end - start) * 1e-9,
            "exposed": steps["exposed_ns"].to_numpy() * 1e-9,
            "operations": np.searchsorted(posts, end) - np.searchsorted(posts, start),
        }
    )
    each = of_ranks.groupby(steps["step"].to_numpy()).mean()
    if each.empty or not (seconds := typical_of(each["seconds"].to_numpy())).mean:
        return None
    count = operations.analysis.steps["step"].nunique()
    return Step(count, float(each["operations"].mean()), seconds, float(each["exposed"].median()))


def _collectives(operations: Operations) -> list[Collective]:
    table = operations.table
    members = np.array([*map(len, operations.trace.communicators["members"]), 0])
    rows = table.assign(size=operations.size, paid=operations.paid_ns * 1e-9, ranks=members[table["comm"]])
    calls = (
        rows[operations.communicates & (table["collective"] != NONE).to_numpy()]
        .groupby("collective")
        .agg({"function": "first", "size": "max", "paid": "max", "ranks": "max", "post_ns": "max"})
        .sort_values("post_ns")
    )
    size = calls["size"].to_numpy(float)
    calls["size"] = np.where(size > 0, 2 ** np.round(np.log2(np.maximum(size, 1))), 0)
    return [
        Collective(
            str(alike["function"].iat[0]),
            int(alike["size"].to_numpy()[0]),
            int(alike["ranks"].to_numpy()[0]),
            len(alike),
            typical_of(alike["paid"].to_numpy()),
        )
        for _, alike in calls.groupby(["function", "size", "ranks"], observed=True)
    ]


def _costly_regions(operations: Operations) -> list[str]:
    """A profiler's trace can have thousands of names, so one pass over all of them picks those to measure."""
    regions = operations.trace.regions
    regions = regions[regions["source"] == "marked"]
    start, end = (operations.axis.at(regions["rank"], regions[edge]) for edge in ("start_ns", "end_ns"))
    exposed_ns = np.zeros(len(regions))
    for time in (operations.post, operations.complete - 1):
        order = np.argsort(time)
        so_far = np.r_[0, np.cumsum(operations.exposed_ns[order])]
        exposed_ns += so_far[np.searchsorted(time[order], end)] - so_far[np.searchsorted(time[order], start)]
    by_name = pd.Series(exposed_ns).groupby(regions["name"].to_numpy(object)).sum()
    return list(map(str, by_name[by_name > 0].nlargest(MOST_REGIONS).index))


def _extended(profile: Profile, trace: Trace, left_out: LeftOut) -> Profile:
    """To the whole of a long run, of which a varying part is kept.

    The time in MPI is known for what was left out. How it divides among causes and lines is not, so what
    those gain is also their error.
    """
    calls, seconds = trace.calls, (left_out.end_ns - left_out.start_ns) * 1e-9
    kept = calls[calls["role"].isin(COMMUNICATION_ROLES)]
    by_time = 1 + left_out.communication_ns / max(int(kept["busy_ns"].sum()), 1)
    posts = kept[kept["role"].isin(["post", "blocking"])]
    by_count = 1 + sum(left_out.calls.get(name, (0, 0))[0] for name in set(posts["function"])) / max(
        len(posts), 1
    )

    def spread(part: Measure) -> Measure:
        return Measure(part.mean * by_time, part.error + part.mean * (by_time - 1), part.freedom)

    run, exposed = profile.totals["run"], profile.totals["exposed"]
    # Pauses in the middle have no known length.
    noise = exposed.error * by_time
    unknown = seconds * ("MPI_Pcontrol" in {*left_out.calls, *calls["function"].unique()})
    totals = {name: spread(total) for name, total in profile.totals.items()}
    totals["exposed"] = exposed.times(by_time)
    totals["run"] = Measure(run.mean + seconds, noise + unknown, run.freedom)
    return replace(
        profile,
        compute_seconds=profile.compute_seconds + max(seconds - exposed.mean * (by_time - 1), 0),
        operations=profile.operations * by_count,
        bytes=profile.bytes * by_count,
        starved_seconds=profile.starved_seconds * (1 + seconds / run.mean),
        totals=totals,
        regions={name: spread(total) for name, total in profile.regions.items()},
        findings=[replace(cost, seconds=spread(cost.seconds)) for cost in profile.findings],
        sites=[replace(site, exposed=site.exposed and spread(site.exposed)) for site in profile.sites],
        collectives=[replace(shape, calls=shape.calls * by_count) for shape in profile.collectives],
        step=profile.step and replace(profile.step, count=profile.step.count * by_count),
        kept_share=run.mean / (run.mean + seconds),
    )


def measure(analysis: Analysis, selection: Selection = WHOLE_RUN) -> Profile:
    """Its errors are only those that show within the run. `selection` is what the analysis covers."""
    operations, overlap = Operations(analysis), analysis.overlap
    exposed = operations.whole(operations.exposed_ns, overlap.exposed_seconds)
    work, calls = operations.work_by_rank, _calls(analysis.trace)
    regions = {
        name: operations.in_region(name) & operations.communicates for name in _costly_regions(operations)
    }
    profile = Profile(
        setup=_setup(analysis.trace),
        runs=1,
        compute_seconds=float(work.mean()),
        imbalance_seconds=max(float(work.max() - work.mean()), 0.0),
        operations=float(operations.communicates.sum() / operations.ranks),
        bytes=float(operations.size[operations.communicates].sum() / operations.ranks),
        starved_seconds=operations.starved_seconds,
        hidden_low=overlap.hidden_low,
        hidden_high=overlap.hidden_high,
        totals={
            "run": Measure(operations.run_seconds, exposed.error, exposed.freedom),
            "exposed": exposed,
            "waiting": operations.whole(operations.waiting_ns, overlap.waiting_seconds),
            "transfer": operations.whole(
                operations.paid_ns, overlap.transfer_seconds + overlap.overhead_seconds
            ),
        },
        findings=[_cost(operations, finding) for finding in analysis.findings],
        sites=_sites(operations, calls),
        regions={
            name: operations.total(operations.exposed_ns, rows)
            for name, rows in regions.items()
            if rows.any()
        },
        collectives=_collectives(operations),
        step=_step(operations),
        user_sites=_user_sites(operations, calls),
        selection=selection,
    )
    left_out = None if analysis.trace.selection else analysis.trace.left_out
    return _extended(profile, analysis.trace, left_out) if left_out else profile
