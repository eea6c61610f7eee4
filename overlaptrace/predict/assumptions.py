"""What a prediction takes for granted, in words, and only what applies to this trace."""

from collections.abc import Iterator

import numpy as np

from overlaptrace.predict import sources
from overlaptrace.predict.baseline import Baseline
from overlaptrace.predict.graph import COLLECTIVE, UNTIED
from overlaptrace.predict.scenario import Scenario, ideal
from overlaptrace.predict.steps import OPAQUE
from overlaptrace.read.device_tables import is_collective_kernel
from overlaptrace.trace import NONE
from overlaptrace.units import format_bytes, format_seconds

# A replay with nothing changed that is off by more than this share is said to be.
NOTABLE_ERROR = 0.03
NOTABLE_SHARE = 0.01


def _of_scenario(base: Baseline, scenario: Scenario) -> Iterator[str]:
    model = base.fitted.model
    if scenario.ideal:
        yield "Messages and MPI calls take no time. Ranks still wait for each other."
    if scenario.progress == "perfect":
        yield "Messages move during compute, and the rank's own core still makes their copies."
    if scenario.progress == "offloaded":
        yield "Messages move during compute, and a spare core makes their copies without slowing it."
    if scenario.changes_link and model.on_network.any():
        yield "The link changes between hosts only. The ranks of a host share one link in each direction."
    elif scenario.changes_link:
        yield "The run was on one host. The replay gives each rank a link of its own, and keeps the copies."
    if scenario.bits_per_second and model.on_network.any() and not model.network.ns_per_byte:
        yield (
            "The trace does not show the rate of its link, so the new link's time comes on top and a faster "
            "one shows no gain. A trace made with `run --calibrate` has the rate."
        )
    if scenario.changes_link and (base.graph.role == COLLECTIVE).any():
        yield "A collective keeps its algorithm, and pays log2(hosts) latencies, or one among neighbours."


def _of_links(base: Baseline) -> Iterator[str]:
    graph, model = base.graph, base.fitted.model
    probed_one_host = base.measured.source == sources.PROBE and "inter-node" not in base.measured.latency_ns
    if probed_one_host and model.on_network.any():
        yield "The probe ran on one host, so the link between hosts comes from the trace's own messages."
    if (graph.bulk & model.on_network & graph.over_tcp).any():
        yield (
            f"A TCP connection moves {format_bytes(model.network.buffer_bytes)} after either end has left "
            "MPI, whatever its rate."
        )
        if model.network.bandwidth_source not in sources.MEASURED_RATES:
            yield "That size is Linux's usual one. A trace made with `run --calibrate` shows the real one."


def _of_trace(base: Baseline, scenario: Scenario) -> Iterator[str]:
    graph, trace = base.graph, base.graph.trace
    all_ranks_ns = graph.evidence.activity.run.total
    if (graph.deadline_step != NONE).any():
        yield "A message that is polled between pieces of work is needed only at the next other MPI call."
    threads = np.unique(graph.steps.lane[graph.steps.call != NONE])
    if not trace.arrays.lanes.main[threads].all():
        yield "Threads keep their order. A wait for a helper that was not recorded shrinks only in the range."
    if graph.steps.beside.any():
        yield "A call that other threads work beside is never over before their work is."
    if trace.left_out:
        yield "The run outgrew --max-size. Its middle, and any pause, is in none of these lengths."
    elif base.is_paused:
        yield "The time with recording paused is in none of these lengths."
    if is_collective_kernel(trace.arrays.device_work).any():
        yield (
            "A collective's kernel waits for its ranks if it is matched, and else keeps its length."
            if (trace.device_work["last_arrival"] != NONE).any()
            else "Communication kernels, such as NCCL's, keep their recorded length."
        )
    length = (graph.recorded.end - graph.recorded.start) * (graph.steps.call != NONE)
    if scenario.ideal:
        length = np.where(graph.syncs_window, ideal(graph, base.fitted.model).cost_ns, length)
    kept = {
        "in calls with no known peer (one-sided, files, unmatched)": length[graph.steps.kind == OPAQUE].sum(),
        "that calls lost to a nap or for want of a CPU": base.fitted.lost_ns.sum() * (not scenario.ideal),
    }
    for where, time_ns in kept.items():
        if time_ns >= NOTABLE_SHARE * all_ranks_ns:
            yield f"The {time_ns / all_ranks_ns:.0%} of the run {where} is kept as recorded."
    if (error_ns := trace.ranks["clock_error_ns"].max()) >= NOTABLE_SHARE * base.measured_ns:
        yield f"The hosts' clocks are taken as aligned, but may be {format_seconds(error_ns * 1e-9)} apart."
    if 2 * (graph.role == UNTIED).sum() > len(graph.role):
        yield "Most operations have no known peer, so a change reaches few of them."


def assumptions(base: Baseline, scenario: Scenario) -> tuple[str, ...]:
    selection = base.graph.trace.selection
    lines = [f"The run is timed only in {selection}."] * bool(selection)
    lines += [f"The lengths are estimated from {base.sample}."] * bool(base.sample)
    lines.append("Compute takes as long as it did, and messages match as they did.")
    lines += [*_of_scenario(base, scenario), *_of_links(base), *_of_trace(base, scenario)]
    if abs(base.error) > NOTABLE_ERROR:
        lines.append(
            f"The model fits this trace poorly: with nothing changed it is off by {base.error:+.0%}."
        )
    return tuple(lines)
