"""What the reader should know about the figures: what is unknown, and which option would settle it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from overlaptrace.analysis import unseen_polls
from overlaptrace.analysis.copies import GPU_MEMORY
from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.results import CLASSES, Overlap
from overlaptrace.analysis.thresholds import (
    EARLY_START_NS,
    LOOSE_CLOCKS_NS,
    MOST_EARLY_STARTS,
    MOST_STARVED,
    SMALLEST_FINDING,
    WIDE_BOUNDS,
)
from overlaptrace.arrays.sums import Sums, Tally
from overlaptrace.read.device_tables import is_collective_kernel
from overlaptrace.read.kernel_names import is_fused
from overlaptrace.trace import NONE, Trace
from overlaptrace.units import counted, format_ranks, format_seconds

MOST_JOBS_LISTED = 8


def tally(evidence: Evidence) -> Tally:
    own, exposure, work = evidence.lifetimes, evidence.exposure, evidence.arrays.device_work
    ahead_ns = (work.launch_ns - work.start_ns)[work.launch_lane != NONE]
    receives = np.flatnonzero(evidence.large_request & own.is_receive & evidence.owned)
    unseen = receives[~evidence.landed.observed[receives]]
    is_own = evidence.window.holds(work.start_ns)
    collectives = is_collective_kernel(work) & is_own
    fused = work.has("name", *filter(is_fused, work.names("name"))) & is_own
    counts = Sums.total(
        launches=len(ahead_ns),
        early_starts=ahead_ns > EARLY_START_NS,
        collective_kernels=collectives,
        matched_kernels=collectives & (work.last_arrival != NONE),
        fused_ns=(work.end_ns - work.start_ns)[fused & ~collectives],
        device_work=len(work),
        cpu_kernels=work.on_cpu,
        displaced_ns=(evidence.activity.displaced & evidence.counted).total,
        unmatched=np.count_nonzero(
            own.communicates & (own.partner == NONE) & (evidence.operations.collective == NONE)
        ),
        without_peer=np.count_nonzero((own.is_send | own.is_receive) & (evidence.operations.peer == NONE)),
        received_bytes=own.size[receives],
        unseen_bytes=own.size[unseen],
        unseen=len(unseen),
        unseen_on_gpu=evidence.operations.has("memory", *GPU_MEMORY)[unseen],
        unseen_but_watched=evidence.operations.watched_words[unseen] > 0,
        beside_compute_ns=exposure.beside_compute_ns,
        transfer_ns=exposure.transfer_ns,
    )
    return {"notes": counts, "earliest start": {"ns": ahead_ns.max(initial=0, keepdims=True)}}


def _gpu_notes(ranks: pd.DataFrame, counts: dict[str, float], earliest_ns: float) -> Iterator[str]:
    for problem, rows in ranks[ranks["gpu"] == "absent"].groupby("gpu_problem"):
        yield (
            f"GPU data is absent on {format_ranks(rows['rank'].tolist())}: {problem}. "
            "The figures are MPI timing only, and kernels may have hidden any of that time."
        )
    if counts["cpu_kernels"] and (ranks["threads"] != "sampled").any():
        yield (
            "The kernels ran on the host's own cores, and their threads were not sampled. MPI may have "
            "slowed them, so what is hidden is a ceiling."
        )
    if counts["displaced_ns"] > SMALLEST_FINDING * (ranks["end_ns"] - ranks["start_ns"]).sum():
        yield (
            "The kernels ran on the host's own cores, and MPI calls held cores that they lacked for "
            f"{format_seconds(counts['displaced_ns'] * 1e-9)} over all ranks. That time is not hidden."
        )
    if not counts["matched_kernels"] and counts["collective_kernels"]:
        yield "A collective's kernel also runs while it waits for its peers, and that counts as transfer."
    elif unmatched := int(counts["collective_kernels"] - counts["matched_kernels"]):
        yield (
            f"{unmatched:,} of {int(counts['collective_kernels']):,} communication kernels could not be "
            "matched to other ranks'. Their time counts as transfer, even while they waited."
        )
    if counts["fused_ns"]:
        yield (
            "Kernels that fuse a matrix product with communication ran for "
            f"{format_seconds(counts['fused_ns'] * 1e-9)}. They count as compute: "
            "how much of that they communicated or waited is unknown."
        )
    if counts["early_starts"] > MOST_EARLY_STARTS * counts["launches"]:
        yield (
            f"Some GPU work starts up to {format_seconds(earliest_ns * 1e-9)} before its launch: "
            "the GPU's times are off from the host's by at least that."
        )


def _coverage_notes(trace: Trace) -> Iterator[str]:
    if trace.jobs:
        others = sorted((job for job in trace.jobs if job.number != trace.job), key=lambda job: -job.seconds)
        listed = [
            f"{job.number} ({job.program or 'unknown'}, {counted(job.ranks, 'rank')}, "
            f"{format_seconds(job.seconds)})"
            for job in sorted(others[:MOST_JOBS_LISTED])
        ]
        more = f" and {len(others) - len(listed):,} shorter" * (len(others) > len(listed))
        yield (
            f"This is job {trace.job} of {len(trace.jobs):,} in the folder. --job chooses another: "
            f"{', '.join(listed)}{more}."
        )
    if left_out := trace.left_out:
        whole = "all of it" if trace.complete else "all that was recorded"
        yield (
            f"The run outgrew --max-size. Totals of calls and messages are of {whole}. All else covers "
            f"its first {format_seconds(left_out.start_ns * 1e-9)} and what followed "
            f"{format_seconds(left_out.end_ns * 1e-9)}, without the {left_out.call_count:,} calls between, "
            "or their steps."
        )


def _import_notes(trace: Trace, counts: dict[str, float], polling_ns: float) -> Iterator[str]:
    if polling_ns:
        yield (
            f"{trace.imported_from} {unseen_polls.REASON}. That is {format_seconds(polling_ns * 1e-9)} "
            "over all ranks, and none of it is claimed as hidden. `overlaptrace run` records those Tests."
        )
    if len(trace.ranks) < len(trace.hosts):
        yield (
            f"The import holds {len(trace.ranks):,} of at least {len(trace.hosts):,} ranks. "
            "Time spent waiting for the others counts as transfer."
        )
    if trace.ranks["clock_error_ns"].isna().any():
        yield "The files are lined up by their own clocks, with no known bound on the error."
    elif (error_ns := trace.ranks["clock_error_ns"].max()) > LOOSE_CLOCKS_NS and not (
        trace.ranks["host"].nunique() == 1 and trace.ranks["host"].iat[0]
    ):
        yield (
            f"The clocks may be {format_seconds(error_ns * 1e-9)} apart, so a rank that seems late by less "
            "may not be."
        )
    if counts["unmatched"]:
        yield (
            f"{counted(int(counts['unmatched']), 'MPI operation')} could not be matched to a peer's. "
            "Their time counts as transfer, even while they waited."
        )
    yield from trace.import_notes
    if (trace.ranks["gpu"] == "none").any():
        yield "Ranks with no GPU activity in the file count their time outside MPI as compute."


def _core_notes(trace: Trace, ns: pd.DataFrame) -> Iterator[str]:
    off_cpu = ns["off_cpu"] / ns.sum(axis=1).clip(lower=1)
    # Where the threads were not recorded, only the kernel's total for the whole run is known.
    unrecorded = trace.ranks[trace.ranks["threads"] == "none"].set_index("rank")
    in_all = unrecorded["starved_ns"] / (unrecorded["end_ns"] - unrecorded["start_ns"]).clip(lower=1)
    for shares, meaning in (
        (off_cpu, ". Give each rank and thread a core of its own before you tune the communication."),
        (in_all, ", so lateness may be the machine's."),
    ):
        if len(shares := shares[shares > MOST_STARVED]):
            yield (
                f"{format_ranks(shares.index.tolist()).capitalize()} had no CPU for "
                f"{'up to ' * (len(shares) > 1)}{min(shares.max(), 1):.0%} of the run{meaning}"
            )


def narrowing_command(trace: Trace, has_many_steps: bool) -> str:
    """The one that would narrow the bounds on the hidden share, as a sentence; "" if none would."""
    if trace.imported_from:
        return ""
    if has_many_steps and not trace.has_experiment:
        return "`overlaptrace run --experiment` measures it."
    return "`overlaptrace run --calibrate` narrows the bounds." * trace.links.empty


def notes(trace: Trace, overlap: Overlap, time: Sums, tables: Tally, has_many_steps: bool) -> tuple[str, ...]:
    """`time` is the account by rank."""
    counts, ns = (
        tables["notes"].totals(),
        time.frame().set_index("rank")[[n for n in CLASSES if n != "paused"]],
    )
    found = [*_coverage_notes(trace), *_gpu_notes(trace.ranks, counts, tables["earliest start"]["ns"].max())]
    if trace.imported_from:
        return (*found, *_import_notes(trace, counts, tables["doubt"].totals()["more_exposed"]))
    width = (overlap.hidden_high or 0) - (overlap.hidden_low or 0)
    if (doubtful_ns := tables["doubt"].totals()["exposed"]) >= max(SMALLEST_FINDING * ns.sum().sum(), 1):
        found.append(
            f"Threads that were not sampled may have hidden up to {format_seconds(doubtful_ns * 1e-9)} of "
            "the exposed time, over all ranks, so each cost and gain is a ceiling. "
            + (
                "Sampling needs kernel.perf_event_paranoid at 2 or less, and --sampling on in a container."
                if (trace.ranks["threads"] == "timed").any()
                else "They came and went too quickly, or the kernel had no room for more."
            )
        )
    elif width > WIDE_BOUNDS and trace.complete:
        advice = narrowing_command(trace, has_many_steps)
        found.append(f"The estimate of what is hidden has wide bounds. {advice}".strip())

    if counts["unseen_bytes"] > counts["received_bytes"] / 2:
        if counts["unseen_on_gpu"] > counts["unseen"] / 2:
            reason = "No recorded copy filled the GPU buffers: a network card may write to them directly."
        elif trace.watch == "off" and trace.has_experiment:
            reason = "An experiment watches no buffers, since that would slow only the steps as written."
        elif trace.watch == "off":
            reason = "Buffers were not watched. --watch read would observe them."
        elif trace.watch_thinned:
            reason = "Watching every receive would have slowed the job, so only some were watched."
        elif counts["unseen_but_watched"] < counts["unseen"] / 2:
            reason = "The buffers could not be watched: they may be GPU memory, or their datatype is unusual."
        elif trace.watch == "read":
            reason = "The received data mostly equalled what the buffers held. --watch mark would observe it."
        else:
            reason = "The messages filled too little of their buffers to be observed."
        found.append(f"Progress is inferred from timing. {reason}")

    if len(adrift := trace.ranks["rank"][trace.ranks["clock_error_ns"].isna()]):
        found.append(
            f"No two-way traffic ties the clock of {format_ranks(adrift.tolist())} to the others, "
            "so waiting and transfer may be confused there. --calibrate ties it."
        )
    found += _core_notes(trace, ns)
    unrecorded = (trace.ranks["threads"] == "none").any()
    if unrecorded and counts["beside_compute_ns"] > counts["transfer_ns"] and not counts["device_work"]:
        found.append(
            "This trace has no record of its threads, so calls on other threads count as hidden while the "
            "main thread is outside MPI, even if it only waits for them."
        )
    if trace.ranks["world"].nunique() > 1 and counts["without_peer"]:
        found.append("Messages between different MPI worlds are recorded, but not matched.")
    return tuple(found)
