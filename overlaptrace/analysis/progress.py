"""The two headline questions, for each large request: does Test block, and does Start begin the transfer?"""

import dataclasses
from dataclasses import dataclass

import numpy as np
import pandas as pd

from overlaptrace.analysis.evidence import BASES, Evidence
from overlaptrace.analysis.movement import cpu_ns
from overlaptrace.analysis.places import Places
from overlaptrace.analysis.thresholds import FASTEST_COPY, SMALLEST_BLOCKING_BYTES
from overlaptrace.arrays import rows_by_value, scattered
from overlaptrace.arrays.sums import Sums, Tally
from overlaptrace.trace import NONE


@dataclass(frozen=True)
class Progress:
    """A value for each operation."""

    tested: np.ndarray  # large enough to tell, with a Test in its lifetime
    blocking_test: np.ndarray  # the Test that carried all of it, or NONE
    in_start: np.ndarray  # the transfer ran inside a posting call
    in_background: np.ndarray  # or while the rank was outside MPI
    deferred: np.ndarray  # or in a later call, after work that could have hidden it


def _blocking_test(evidence: Evidence, rows: np.ndarray) -> np.ndarray:
    """Wall time would flag any Test that was descheduled, so the call must have used the CPU for the copy."""
    trace, landed, moved = evidence.trace, evidence.landed, evidence.movement
    longest, paid, in_tests = moved.longest_test[rows], moved.paid_ns[rows], moved.paid_in_tests_ns[rows]
    by_timing = (cpu_ns(trace, longest) >= paid / 2) & (in_tests >= paid / 2)
    watched = (landed.observed & landed.end_to_end)[rows]
    call = np.where(watched, landed.carrier[rows], np.where(by_timing, longest, NONE))
    # A Test that waits for a GPU's copy may sleep.
    carried = landed.on_device[rows] | (cpu_ns(trace, call) >= moved.volume[rows] / FASTEST_COPY)
    # MPI may gather a message in a buffer of its own over many Tests, and only unpack it in the last.
    carried &= trace.calls["longest_ns"].to_numpy().take(call) >= in_tests / 4
    return np.where(carried & evidence.has_role(call, "test"), call, NONE).astype(np.int32)


def _own_progress(evidence: Evidence, paid_by_partner_ns: np.ndarray) -> Progress:
    """As far as this end of each message can tell."""
    lifetimes, landed, moved, large = (
        evidence.lifetimes,
        evidence.landed,
        evidence.movement,
        evidence.large_request,
    )
    tested = (
        large
        & (lifetimes.size >= SMALLEST_BLOCKING_BYTES)
        & (moved.longest_test != NONE)
        & (moved.volume > 0)
    )
    rows = np.flatnonzero(tested)
    blocking_test = scattered(rows, _blocking_test(evidence, rows), len(large), NONE)

    rows = np.flatnonzero(large)
    paid, in_posts, least = moved.paid_ns[rows], moved.paid_in_posts_ns[rows], moved.least_transfer_ns(rows)
    through_kernel, polled, has_window = (
        moved.through_kernel[rows],
        moved.polled[rows],
        moved.has_window[rows],
    )
    # Where bytes pass through the kernel, only the time paid tells whether they were still on their way.
    sighted = landed.observed[rows] & ~through_kernel
    later = np.where(through_kernel, moved.paid_at_end_ns[rows], paid - in_posts)
    in_start = np.where(sighted, landed.in_posts[rows] > 0.5, (in_posts >= least) & (in_posts > paid / 2))
    in_later_call = np.where(
        sighted, landed.in_later_calls[rows] > 0.5, (later >= least) & (later > paid / 2)
    )
    # An unobserved request that was polled during the work may well have moved in those polls.
    after_work = sighted | ~polled
    rate_known = ~through_kernel | ~np.isnan(moved.link_ns[rows])
    nobody_paid = paid + paid_by_partner_ns[rows] * ~through_kernel < least
    in_background = np.where(
        sighted, landed.between_calls[rows] > 0.5, rate_known & nobody_paid & ~polled & has_window
    )
    flags = (in_start, in_background, in_later_call & after_work & has_window)
    return Progress(tested, blocking_test, *(scattered(rows, values, len(large)) for values in flags))


def progress(evidence: Evidence) -> Progress:
    lifetimes, moved, large = evidence.lifetimes, evidence.movement, evidence.large_request
    own = _own_progress(evidence, lifetimes.of_partner(moved.paid_ns))
    # A send shares its receive's fate, except for what its own posting call did.
    follows = lifetimes.is_send & lifetimes.of_partner(large, False)
    held_peer = moved.peer_stalled_ns > 0
    deferred = np.where(follows, lifetimes.of_partner(own.deferred, False), own.deferred) | held_peer
    begun_at_partner = lifetimes.of_partner(own.in_background | own.in_start, False)
    moves = large & (moved.volume > 0)
    return dataclasses.replace(
        own,
        in_start=moves & own.in_start & ~deferred,
        in_background=moves & np.where(follows, begun_at_partner, own.in_background) & ~deferred,
        deferred=(moves & deferred) | held_peer,
    )


def tally(evidence: Evidence) -> Tally:
    """For each place, and for its receives apart: the count, the bytes, and the bytes with each answer."""
    own, answered = evidence.lifetimes, evidence.derived(progress)
    rows = np.flatnonzero(evidence.large_request & evidence.owned)
    blocks = answered.blocking_test[rows] != NONE
    keys = {
        "place": evidence.post_place[rows],
        "is_receive": own.is_receive[rows],
        "basis": evidence.basis[rows],
        "test_blocks": np.where(blocks, 1, answered.tested[rows] - 1),
        "begun": answered.in_start[rows] | answered.in_background[rows],
        "deferred": answered.deferred[rows],
    }
    return {"progress": Sums.by(keys, count=None, bytes=own.size[rows])}


def _majority(size: np.ndarray, yes: np.ndarray, no: np.ndarray) -> bool | None:
    """None unless a third of the bytes answer at all."""
    return bool(size[yes].sum() > size[no].sum()) if 3 * size[yes | no].sum() >= size.sum() else None


def progress_table(places: Places, votes: Sums) -> pd.DataFrame:
    """Summary.progress: a row for each place that starts large requests, the most bytes first."""
    records = []
    for rows in rows_by_value(votes["place"]):
        both, place = votes.where(rows), votes["place"][rows[0]]
        # Receives can be watched, and sends cannot.
        own = both.where(both["is_receive"] == both["is_receive"].any())
        records.append(
            {
                "site": places.labels[place],
                "user_site": places.user_labels[place],
                "test_blocks": _majority(own["bytes"], own["test_blocks"] == 1, own["test_blocks"] == 0),
                "start_transfers": _majority(own["bytes"], own["begun"], own["deferred"]),
                "basis": BASES[int(np.bincount(own["basis"], own["bytes"]).argmax())],
                **both.totals(),
            }
        )
    columns = ["site", "test_blocks", "start_transfers", "basis", "count", "bytes", "user_site"]
    table = pd.DataFrame(records, columns=columns, dtype=object).astype({"count": int, "bytes": int})
    return table.sort_values("bytes", ascending=False, kind="stable", ignore_index=True)
