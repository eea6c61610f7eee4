"""From the Reading of one run to its Profile. `merge` takes one or several of these."""

import os
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from overlaptrace.analysis.exposure import EXPOSED_CLASSES
from overlaptrace.analysis.holds import held_for_each_written
from overlaptrace.analysis.library import library
from overlaptrace.analysis.loops.profiler_steps import PROFILER_STEP
from overlaptrace.analysis.places import UNKNOWN_PLACE
from overlaptrace.analysis.results import Finding
from overlaptrace.arrays.sums import Sums, Tally
from overlaptrace.diff.batches import median_of, split_by
from overlaptrace.diff.measure_tables import lines_of, tally
from overlaptrace.diff.profile import Collective, Cost, Habits, Profile, Setup, Site, Step
from overlaptrace.diff.reading import Reading
from overlaptrace.diff.statistics import of_medians, typical_of
from overlaptrace.trace import Frame, LeftOut, Trace
from overlaptrace.uncertainty import Measure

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


def user_frames(trace: Trace) -> list[Frame | None]:
    """For each site, and then for NONE: the user's own frame, unless that made the call."""
    stacks = zip(trace.sites["stack"], trace.sites["user_frame"], strict=True)
    return [*(stack[at] if at > 0 else None for stack, at in stacks), None]


def _user_sites(trace: Trace, calls: pd.DataFrame) -> list[Site]:
    sites, frames = [], user_frames(trace)
    for _, members in calls.groupby("caller"):
        if frame := frames[members["site"].iat[0]]:
            functions = " ".join(sorted(set(members["function"])))
            sites.append(
                Site(frame.label, os.path.basename(frame.file), frame.line, frame.function, functions, 0)
            )
    return sites


def _sites(reading: Reading, tables: Tally, calls: pd.DataFrame) -> list[Site]:
    labels, line_of_site = lines_of(reading.places)
    names = ("lines", "habits", "windows", "posted", "completed")
    totals, counts, windows, posted, completed = (split_by(tables[name], "line") for name in names)
    progress = reading.summary.progress
    test_blocks = dict(zip(progress["site"], progress["test_blocks"], strict=True))

    sites = []
    for _, members in calls.groupby(line_of_site[calls["site"]]):
        label = labels[line := line_of_site[members["site"].iat[0]]]
        place = reading.trace.sites.iloc[members["site"].iat[0]] if label != UNKNOWN_PLACE else None
        sizes, callers = posted.get(line) or completed.get(line), set(members["caller"])
        exposed = habits = None
        if line in posted:
            exposed, own = reading.total(totals[line]), counts[line].totals()
            habits = Habits(
                median_of(windows[line]) * 1e-9,
                own["polled"] / own["count"],
                own["inter_node"] > own["count"] / 2,
                test_blocks.get(label),
            )
        sites.append(
            Site(
                label=str(label),
                file="" if place is None else os.path.basename(place["file"]),
                line=0 if place is None else int(place["line"]),
                function="" if place is None else place["function"],
                calls=" ".join(sorted(set(members["function"]))),
                bytes=int(median_of(sizes)) if sizes else 0,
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


def _cost(reading: Reading, finding: Finding, costs: Sums) -> Cost:
    by_line = pd.Series(costs["ns"]).groupby(lines_of(reading.places)[0][costs["line"]]).sum()
    # Rounded, so that equal lines stay in order of name however their sums were added up.
    lines = by_line[by_line >= by_line.max() / 4].round().sort_values(ascending=False, kind="stable").index
    seconds = reading.total(costs, finding.seconds)
    return Cost(finding.kind, finding.site, list(map(str, lines)), seconds, user_site_of(finding))


def _step(reading: Reading, posts: Sums) -> Step | None:
    if not (typical := reading.summary.typical_step):
        return None
    steps = reading.summary.steps.merge(posts.frame(), on=["rank", "step"])
    if not steps["warm_up"].all():
        steps = steps[~steps["warm_up"]]
    each = steps.assign(ns=steps["end_ns"] - steps["start_ns"]).groupby("step").mean()
    if not (seconds := typical_of(each["ns"].to_numpy() * 1e-9)).mean:
        return None
    exposed_seconds = float(each["exposed_ns"].median()) * 1e-9
    return Step(typical["total"], float(each["operations"].mean()), seconds, exposed_seconds)


def _collectives(bins: Sums) -> list[Collective]:
    found = []
    for rows in bins.frame().groupby(["function", "size", "ranks"]).indices.values():
        own = bins.where(np.asarray(rows))
        per_call = of_medians([median_of(batch) * 1e-9 for batch in split_by(own, "batch").values()])
        size, ranks = int(own["size"][0]), int(own["ranks"][0])
        found.append(Collective(own["function"][0], size, ranks, int(own["count"].sum()), per_call))
    return found


def _costly_regions(regions: Sums) -> list[str]:
    """A profiler's trace can have thousands of names. Those of its steps differ between like runs."""
    by_name = pd.Series(regions["ns"], regions["name"])
    by_name = by_name[~by_name.index.astype(str).str.startswith(f"{PROFILER_STEP}#")]
    return list(map(str, by_name[by_name > 0].nlargest(MOST_REGIONS).index))


class _Missing(NamedTuple):
    """The part of a run that its figures lack."""

    seconds: float
    # The whole run's communication time and its posts, as multiples of those in the figures.
    by_time: float
    by_count: float


def _dropped(calls: pd.DataFrame, left_out: LeftOut) -> _Missing:
    posting = calls["function"][calls["posts"] > 0]
    posts = sum(left_out.calls.get(name, (0, 0))[0] for name in set(posting))
    return _Missing(
        (left_out.end_ns - left_out.start_ns) * 1e-9,
        1 + left_out.communication_ns / max(int(calls["ns"].sum()), 1),
        1 + posts / max(int(calls["posts"].sum()), 1),
    )


def _held(reading: Reading) -> _Missing:
    """An experiment's held steps, had they run like the others."""
    more, summary = held_for_each_written(reading.trace, reading.run.context.steps), reading.summary
    steps = summary.seconds("steps" if reading.run.context.steps.count else None)
    exposed = sum(steps[name] for name in EXPOSED_CLASSES)
    return _Missing(
        more * (sum(steps.values()) - steps["paused"]) / reading.ranks,
        1 + more * exposed / max(summary.overlap.exposed_seconds, 1e-9),
        1 + more,
    )


def _extended(profile: Profile, reading: Reading, missing: _Missing) -> Profile:
    """To the whole run. How the missing time divides among causes and lines is not known, so what those gain
    is also their error."""
    seconds, by_time, by_count = missing

    def spread(part: Measure) -> Measure:
        return Measure(part.mean * by_time, part.error + part.mean * (by_time - 1), part.freedom)

    run, exposed = profile.totals["run"], profile.totals["exposed"]
    # Pauses in the middle have no known length.
    noise = exposed.error * by_time
    unknown = seconds * ("MPI_Pcontrol" in set(reading.summary.calls["function"]))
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


def measure(reading: Reading) -> Profile:
    """Its errors are only those that show within the run."""
    trace, summary, work = reading.trace, reading.summary, reading.work_by_rank
    regions, overlap = _costly_regions(reading.regions), summary.overlap
    tables = reading.tally(partial(tally, regions))
    exposed = reading.total(tables["exposed"], overlap.exposed_seconds)
    calls = tables["calls"].over("site", "function").frame()
    calls["caller"] = np.array([frame.label if frame else "" for frame in user_frames(trace)])[calls["site"]]
    profile = Profile(
        setup=_setup(trace),
        runs=1,
        compute_seconds=float(work.mean()),
        imbalance_seconds=max(float(work.max() - work.mean()), 0.0),
        operations=reading.operations["count"] / reading.ranks,
        bytes=reading.operations["bytes"] / reading.ranks,
        starved_seconds=reading.starved_seconds,
        hidden_low=overlap.hidden_low,
        hidden_high=overlap.hidden_high,
        totals={
            "run": Measure(reading.run_seconds, exposed.error, exposed.freedom),
            "exposed": exposed,
            "waiting": reading.total(tables["waiting"], overlap.waiting_seconds),
            "transfer": reading.total(
                tables["transfer"], overlap.transfer_seconds + overlap.overhead_seconds
            ),
        },
        findings=[_cost(reading, own, tables[f"finding {n}"]) for n, own in enumerate(summary.findings)],
        sites=_sites(reading, tables, calls),
        regions={name: reading.total(sums) for name in regions if (sums := tables[f"region {name}"])},
        collectives=_collectives(tables["collectives"]),
        step=_step(reading, tables["steps"]),
        user_sites=_user_sites(trace, calls),
        selection=reading.selection,
    )
    if len(trace.holds):
        profile = _extended(profile, reading, _held(reading))
    left_out = None if trace.selection else trace.left_out
    return _extended(profile, reading, _dropped(calls, left_out)) if left_out else profile
