"""The two headline questions, for each large request: does Test block, and does Start begin the transfer?"""

import dataclasses
from dataclasses import dataclass

import numpy as np
import pandas as pd

from overlaptrace.analysis import links
from overlaptrace.analysis.evidence import BASES, Evidence
from overlaptrace.analysis.movement import cpu_ns
from overlaptrace.arrays import scattered
from overlaptrace.team import ALONE
from overlaptrace.team.statistics import totals
from overlaptrace.trace import NONE

# Below this size one fragment can be the whole message, so a Test that carries it proves nothing.
SMALLEST_BLOCKING_BYTES = 256 << 10


@dataclass(frozen=True)
class Answers:
    """A value for each operation."""

    tested: np.ndarray  # large enough to tell, with a Test in its lifetime
    blocking_test: np.ndarray  # the Test that carried all of it, or NONE
    in_start: np.ndarray  # the transfer ran inside a posting call
    in_background: np.ndarray  # or while the rank was outside MPI
    deferred: np.ndarray  # or in a later call, after work that could have hidden it


def _blocking_test(evidence: Evidence, rows: np.ndarray) -> np.ndarray:
    """Wall time would flag any Test that was descheduled, so the call must have used the CPU for the copy."""
    trace, seen, moved = evidence.trace, evidence.seen, evidence.movement
    longest, paid, in_tests = moved.longest_test[rows], moved.paid_ns[rows], moved.paid_in_tests_ns[rows]
    by_timing = (cpu_ns(trace, longest) >= paid / 2) & (in_tests >= paid / 2)
    watched = (seen.observed & seen.end_to_end)[rows]
    call = np.where(watched, seen.carrier[rows], np.where(by_timing, longest, NONE))
    # A Test that waits for a GPU's copy may sleep.
    carried = seen.on_device[rows] | (cpu_ns(trace, call) >= moved.volume[rows] / links.FASTEST_COPY)
    # MPI may gather a message in a buffer of its own over many Tests, and only unpack it in the last.
    carried &= trace.calls["longest_ns"].to_numpy().take(call) >= in_tests / 4
    return np.where(carried & evidence.has_role(call, "test"), call, NONE).astype(np.int32)


def _own_answers(evidence: Evidence, paid_by_partner_ns: np.ndarray) -> Answers:
    """As far as this end of each message can tell."""
    life, seen, moved, large = evidence.life, evidence.seen, evidence.movement, evidence.large_request
    tested = (
        large & (life.size >= SMALLEST_BLOCKING_BYTES) & (moved.longest_test != NONE) & (moved.volume > 0)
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
    sighted = seen.observed[rows] & ~through_kernel
    later = np.where(through_kernel, moved.paid_at_end_ns[rows], paid - in_posts)
    in_start = np.where(sighted, seen.in_posts[rows] > 0.5, (in_posts >= least) & (in_posts > paid / 2))
    in_later_call = np.where(sighted, seen.in_later_calls[rows] > 0.5, (later >= least) & (later > paid / 2))
    # An unobserved request that was polled during the work may well have moved in those polls.
    after_work = sighted | ~polled
    rate_known = ~through_kernel | ~np.isnan(moved.link_ns[rows])
    nobody_paid = paid + paid_by_partner_ns[rows] * ~through_kernel < least
    in_background = np.where(
        sighted, seen.between_calls[rows] > 0.5, rate_known & nobody_paid & ~polled & has_window
    )
    flags = (in_start, in_background, in_later_call & after_work & has_window)
    return Answers(tested, blocking_test, *(scattered(rows, values, len(large)) for values in flags))


def answers(evidence: Evidence) -> Answers:
    life, moved, large = evidence.life, evidence.movement, evidence.large_request
    own = _own_answers(evidence, life.of_partner(moved.paid_ns))
    # A send shares its receive's fate, except for what its own posting call did.
    follows = life.is_send & life.of_partner(large, False)
    held_peer = moved.peer_stalled_ns > 0
    deferred = np.where(follows, life.of_partner(own.deferred, False), own.deferred) | held_peer
    begun_at_partner = life.of_partner(own.in_background | own.in_start, False)
    moves = large & (moved.volume > 0)
    return dataclasses.replace(
        own,
        in_start=moves & own.in_start & ~deferred,
        in_background=moves & np.where(follows, begun_at_partner, own.in_background) & ~deferred,
        deferred=(moves & deferred) | held_peer,
    )


def _majority(yes: float, no: float, everything: float) -> bool | None:
    """None unless a third of the bytes answer at all."""
    return bool(yes > no) if 3 * (yes + no) >= everything else None


def _votes(evidence: Evidence, answered: Answers) -> np.ndarray:
    """This block's count, bytes, and bytes with each answer and basis: for each site, of receives apart."""
    life, rows = evidence.life, np.flatnonzero(evidence.large_request)
    size, blocks = life.size[rows], answered.blocking_test[rows] != NONE
    votes = (
        blocks,
        answered.tested[rows] & ~blocks,
        answered.in_start[rows] | answered.in_background[rows],
        answered.deferred[rows],
        *(evidence.basis[rows] == basis for basis in range(len(BASES))),
    )
    key = evidence.site_of(evidence.column("post_call")[rows]) * 2 + life.is_receive[rows]
    weighed = (size * vote for vote in votes)
    return totals(ALONE, key, 2 * len(evidence.labels), np.ones(len(rows), bool), size, *weighed)


def progress(evidence: Evidence, answered: Answers) -> pd.DataFrame:
    """Summary.progress: a row for each place that starts large requests, the most bytes first."""
    own = _votes(evidence, answered)
    sums = totals(evidence.team, np.arange(own.shape[1]), own.shape[1], *own)
    sums = sums.T.reshape(len(evidence.labels), 2, -1)
    records = []
    for site in np.flatnonzero(sums[:, :, 0].any(axis=1)):
        others, receives = sums[site]
        # Receives can be watched, and sends cannot.
        _, voting, blocking, not_blocking, begun, deferred, *bases = receives if receives[0] else others
        records.append(
            {
                "site": evidence.labels[site],
                "user_site": evidence.places.user_labels[site],
                "test_blocks": _majority(blocking, not_blocking, voting),
                "start_transfers": _majority(begun, deferred, voting),
                "basis": BASES[int(np.argmax(bases))],
                "count": int(others[0] + receives[0]),
                "bytes": int(others[1] + receives[1]),
            }
        )
    columns = ["site", "test_blocks", "start_transfers", "basis", "count", "bytes", "user_site"]
    table = pd.DataFrame(records, columns=columns, dtype=object)
    return table.astype({"count": int, "bytes": int}).sort_values("bytes", ascending=False, ignore_index=True)
