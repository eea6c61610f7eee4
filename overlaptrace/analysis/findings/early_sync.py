"""A device or stream sync ends the compute before the messages start.

A send needs a sync for the kernel that packs it. The sync is early if it went on to wait for a much longer
kernel, and the messages then had nothing to hide behind.
"""

import numpy as np
import pandas as pd

from overlaptrace.analysis.device_activity import compute_kernels, launched_ns
from overlaptrace.analysis.device_costs import device_costs
from overlaptrace.analysis.evidence import INFERRED, OBSERVED, Evidence
from overlaptrace.analysis.findings import host_staging
from overlaptrace.analysis.findings.rule import Found, Hits, Rule, Wording
from overlaptrace.trace import NONE, SYNC_KINDS
from overlaptrace.trace.functions import short_name

# How far a GPU's times may stray from the host's.
CLOCK_SLACK_NS = 10_000
# A kernel may be the pack if it is at most this share of the longest that the sync waited for.
LONGEST_PACK = 0.5
LONGEST_NAME = 60


def _series(evidence: Evidence, syncs: pd.DataFrame, launch: np.ndarray) -> np.ndarray:
    """A number for each sync. Those with no launch or post between them are one wait for several streams."""
    events = np.sort(np.r_[launch, evidence.lifetimes.post])
    return np.searchsorted(events, syncs["start"].to_numpy(), side="right") + syncs["rank"].to_numpy()


def overlong_syncs(evidence: Evidence) -> pd.DataFrame:
    """In order of `end`, with the `excess_ns` of compute that each waited for once the pack was `packed`."""
    trace, axis = evidence.trace, evidence.activity.axis
    calls, kernels = trace.device_calls, compute_kernels(trace)
    syncs = calls[calls["kind"].isin(SYNC_KINDS) & (calls["mpi_call"] == NONE)]
    syncs = syncs.assign(**{edge: axis.at(syncs["rank"], syncs[f"{edge}_ns"]) for edge in ("start", "end")})
    syncs = syncs.sort_values("end", kind="stable", ignore_index=True)
    if syncs.empty:
        return syncs

    # Each kernel goes to the first sync that was called after its launch and outlasted it.
    end, launch = (axis.at(kernels["rank"], time) for time in (kernels["end_ns"], launched_ns(kernels)))
    sync = np.maximum(
        np.searchsorted(syncs["end"], end - CLOCK_SLACK_NS),
        np.searchsorted(syncs["start"].cummax(), launch),
    )
    kernels = kernels.assign(sync=sync, end=end, took=kernels["end_ns"] - kernels["start_ns"])
    kernels = kernels[np.r_[syncs["rank"], NONE][sync] == kernels["rank"].to_numpy()]
    kernels = kernels.assign(series=_series(evidence, syncs, launch)[kernels["sync"]])
    longest = kernels.sort_values("took", kind="stable").drop_duplicates("series", keep="last")
    longest = longest.set_index("series")
    beside = longest.loc[kernels["series"]].set_index(kernels.index)
    packs = kernels[(kernels["took"] <= LONGEST_PACK * beside["took"]) & (kernels["name"] != beside["name"])]
    pack = packs.sort_values("end", kind="stable").drop_duplicates("series", keep="last").set_index("series")

    longest = longest.loc[pack.index].sort_values("sync")
    pack, longest = (
        rows.set_index(longest["sync"].to_numpy()) for rows in (pack.loc[longest.index], longest)
    )
    syncs = syncs.loc[pack.index]
    needed_until = np.maximum(syncs["start"], pack["end"]).to_numpy()
    syncs = syncs.assign(
        excess_ns=evidence.activity.compute.within(needed_until, syncs["end"].to_numpy()),
        packed=pack["end"],
        kernel=longest["name"].astype(object),
        independent=pack["lane"] != longest["lane"],
    )
    other_stream = (syncs["stream_lane"] != NONE) & (syncs["stream_lane"] != longest["lane"])
    return syncs[(syncs["excess_ns"] > 0) & (longest["end"] > needed_until) & ~other_stream]


def detect(evidence: Evidence) -> Hits | None:
    if evidence.trace.device_calls.empty:
        return None
    gpu, syncs = evidence.derived(device_costs), evidence.derived(overlong_syncs)
    lifetimes, compute = evidence.lifetimes, evidence.activity.compute
    if syncs.empty:
        return None
    rows = np.flatnonzero(
        lifetimes.communicates & (lifetimes.is_send | lifetimes.is_collective) & (lifetimes.size > 0)
    )
    rows = rows[~lifetimes.is_collective[rows] | lifetimes.nonblocking[rows]]
    number = np.searchsorted(syncs["end"], lifetimes.post[rows], side="right") - 1
    since = syncs["end"].to_numpy()[number]
    follows = (number >= 0) & (syncs["rank"].to_numpy()[number] == evidence.operations.rank[rows])
    follows &= (
        compute.within(since, lifetimes.post[rows]) <= CLOCK_SLACK_NS
    ) & ~evidence.movement.offered_window[rows]
    rows, number = rows[follows], number[follows]

    start, end = syncs["end"].to_numpy(), syncs["end"].to_numpy().copy()
    np.maximum.at(end, number, lifetimes.complete[rows])
    in_calls, on_gpu = (time.within(start, end) for time in (evidence.exposure.transfer, gpu.exposed))
    # The compute could have hidden no more than its own length.
    cost = np.minimum(syncs["excess_ns"].to_numpy(), in_calls + on_gpu)
    copying = on_gpu / np.maximum(in_calls + on_gpu, 1)
    share = 1 / np.bincount(number, minlength=1)[number]
    facts = {name: syncs[name].to_numpy()[number] for name in ("kernel", "independent", "excess_ns")}
    return Hits(
        rows,
        evidence.operations.post_call[rows],
        cost[number] * share,
        np.where(facts["independent"], OBSERVED, INFERRED),
        facts=facts | {"sync": syncs["function"].to_numpy(object)[number]},
        sites=syncs["site"].to_numpy()[number],
        span_ns=(syncs["start_ns"].to_numpy()[number], evidence.operations.complete_ns[rows]),
        shared_ns={
            "transfer": (cost * (1 - copying))[number] * share,
            host_staging.RULE.kind: (cost * copying)[number] * share,
        },
    )


def describe(found: Found) -> Wording:
    kernel = short_name(found.commonest("kernel")[0]).removeprefix("void ")[:LONGEST_NAME] or "a kernel"
    sync = found.commonest("sync")[0]
    remedy = (
        "Pack on a stream or queue of its own and sync only that, so that the interior kernel keeps running."
    )
    if not found.mostly("independent"):
        remedy = (
            f"If the messages do not need {kernel}, launch it on another stream or queue, or after they have "
            "started."
        )
    return Wording(
        "A sync ends the compute before the messages start.",
        f"{sync} also waited {found.typical('excess_ns')} for {kernel}, and "
        f"{found.things} then had no kernel beside them.",
        remedy,
        site=sync if found.cost_by("site").idxmax() == NONE else None,
    )


RULE = Rule("early-sync", detect, describe, has_own_cost=True)
