"""What the reader should know about the figures: what is unknown, and which option would settle it."""

from collections.abc import Iterator

import pandas as pd

from overlaptrace.analysis.copies import GPU_MEMORY
from overlaptrace.analysis.doubt import Doubt
from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.overlap import WIDEST_BOUNDS
from overlaptrace.analysis.ranking import least_cost_ns
from overlaptrace.analysis.results import CLASSES, Overlap
from overlaptrace.arrays import is_one_of
from overlaptrace.team.statistics import largest, share, total
from overlaptrace.trace import NONE, Trace
from overlaptrace.units import counted, format_ranks, format_seconds

# Work that starts this long before its own launch shows that the GPU's clock is off.
EARLY_START_NS = 20_000
# The share of its run for which a rank may lack a CPU before that is worth saying.
MOST_STARVED = 0.1
MOST_JOBS_LISTED = 8


def _gpu_notes(evidence: Evidence) -> Iterator[str]:
    team, ranks, work = evidence.team, evidence.job.ranks, evidence.trace.device_work
    for problem, rows in ranks[ranks["gpu"] == "absent"].groupby("gpu_problem"):
        yield (
            f"GPU data is absent on {format_ranks(rows['rank'].tolist())}: {problem}. "
            "The figures are MPI timing only, and kernels may have hidden any of that time."
        )
    if not evidence.has_device_work:
        return
    if share(team, (work["communication"] & (work["mpi_call"] == NONE)).to_numpy()):
        yield "A collective's kernel also runs while it waits for its peers, and that counts as transfer."
    ahead = (work["launch_ns"] - work["start_ns"])[work["launch_lane"] != NONE].to_numpy()
    if share(team, ahead > EARLY_START_NS) > 0.01:
        yield (
            f"Some GPU work starts up to {format_seconds(largest(team, ahead) * 1e-9)} before its launch: "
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


def _import_notes(evidence: Evidence) -> Iterator[str]:
    trace, life = evidence.job, evidence.life
    if len(trace.ranks) < len(trace.hosts):
        yield f"The import holds {len(trace.ranks):,} of at least {len(trace.hosts):,} ranks."
    if trace.ranks["clock_error_ns"].isna().any():
        yield "The files are lined up by their hosts' wall clocks, with no known bound on the error."
    if share(evidence.team, life.communicates & (life.partner == NONE)):
        yield "Imported MPI calls that cannot be matched to a peer's count as transfer, even while waiting."
    if (trace.ranks["gpu"] == "none").any():
        yield "Ranks with no GPU activity in the file count their time outside MPI as compute."


def _core_notes(trace: Trace, account: pd.DataFrame) -> Iterator[str]:
    ns = account.groupby("rank")[[f"{name}_ns" for name in CLASSES if name != "paused"]].sum()
    off_cpu = ns["off_cpu_ns"] / ns.sum(axis=1).clip(lower=1)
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


def notes(evidence: Evidence, overlap: Overlap, doubt: Doubt, account: pd.DataFrame) -> tuple[str, ...]:
    """`account` is Summary.account."""
    team, trace, life, exposure = evidence.team, evidence.job, evidence.life, evidence.exposure
    found = [*_coverage_notes(trace), *_gpu_notes(evidence)]
    if trace.imported_from:
        return (*found, *_import_notes(evidence))
    width = (overlap.hidden_high or 0) - (overlap.hidden_low or 0)
    if (doubtful_ns := -doubt.bounds_ns["exposed"][0]) >= least_cost_ns(evidence):
        found.append(
            f"Threads that were not sampled may have hidden up to {format_seconds(doubtful_ns * 1e-9)} of "
            "the exposed time, over all ranks, so each cost and gain is a ceiling. "
            + (
                "Sampling needs kernel.perf_event_paranoid at 2 or less, and --sampling on in a container."
                if (trace.ranks["threads"] == "timed").any()
                else "They came and went too quickly, or the kernel had no room for more."
            )
        )
    elif width > WIDEST_BOUNDS and trace.complete and trace.links.empty:
        found.append("The bounds on hidden overlap are too wide for one figure. --calibrate narrows them.")

    receives = evidence.large_request & life.is_receive
    unseen = receives & ~evidence.seen.observed
    unseen_bytes, received_bytes = total(team, life.size[unseen], life.size[receives])
    if unseen_bytes > received_bytes / 2:
        if share(team, is_one_of(evidence.trace.operations["memory"], GPU_MEMORY)[unseen]) > 0.5:
            reason = "No recorded copy filled the GPU buffers: a network card may write to them directly."
        elif trace.watch == "off":
            reason = "Buffers were not watched. --watch read would observe them."
        elif trace.watch_thinned:
            reason = "Watching every receive would have slowed the job, so only some were watched."
        elif share(team, evidence.column("watched_words")[unseen] > 0) < 0.5:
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
    found += _core_notes(trace, account)
    beside_compute_ns, transfer_ns = total(team, exposure.beside_compute_ns, exposure.transfer_ns)
    unrecorded = (trace.ranks["threads"] == "none").any()
    if unrecorded and beside_compute_ns > transfer_ns and not evidence.has_device_work:
        found.append(
            "This trace has no record of its threads, so calls on other threads count as hidden while the "
            "main thread is outside MPI, even if it only waits for them."
        )
    if trace.ranks["world"].nunique() > 1 and share(
        team, (life.is_send | life.is_receive) & (evidence.column("peer") == NONE)
    ):
        found.append("Messages between different MPI worlds are recorded, but not matched.")
    return tuple(found)
