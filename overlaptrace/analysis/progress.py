"""The two headline questions, for each large request: does Test block, and does Start begin the transfer?

Timing gives bounds. An answer is given only if both bounds agree on it. progress.c weighs each request.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from overlaptrace.analysis.evidence import BASES, Evidence
from overlaptrace.analysis.places import Places
from overlaptrace.arrays import rows_by_value
from overlaptrace.arrays.intervals import latest_in_group
from overlaptrace.arrays.sums import Sums, Tally
from overlaptrace.trace import NONE

# The collectives in which a rank's own data is part of its result: all of it, or one block.
_KEEPS_ALL = re.compile(r"MPI_I?(allreduce|reduce|scan)", re.IGNORECASE)
_KEEPS_A_BLOCK = re.compile(r"MPI_I?(alltoall|allgather|gather|scatter)", re.IGNORECASE)


@dataclass(frozen=True)
class Progress:
    """A value for each operation."""

    takes_in: np.ndarray  # a receive, or a collective that brings this rank data from others
    tested: np.ndarray  # large enough to tell, with a Test in its lifetime
    tested_at_receiver: np.ndarray  # it only sends, and the end that takes in its data was tested
    blocking_test: np.ndarray  # the Test that carried all of it, or NONE
    test_unsure: np.ndarray  # there is none, yet one may have carried it, or a whole round of it
    in_start: np.ndarray  # the transfer ran inside a posting call
    in_background: np.ndarray  # or while the rank was outside MPI
    deferred: np.ndarray  # or in a later call, after work that could have hidden it


class _Requests(NamedTuple):
    """The large requests. Other operations are rows too, or NONE."""

    row: np.ndarray
    takes_in: np.ndarray
    peers: np.ndarray  # how many other ranks take part
    kept_bytes: np.ndarray  # of a collective: what the rank may copy from itself
    last_to_work: np.ndarray  # its other end, or the member whose work ended last before it was done
    receiver: np.ndarray  # a send's receive, or the member that paid most for taking data in


def _greatest_member(evidence: Evidence, rows: np.ndarray, value: np.ndarray, most: np.ndarray) -> np.ndarray:
    """Of these members of each one's collective, that with the greatest `value` up to `most`, or NONE."""
    number = evidence.operations.collective[rows]
    return np.where(number != NONE, np.hstack((rows, NONE))[latest_in_group(number + 1, value, most)], NONE)


def _requests(evidence: Evidence) -> _Requests:
    own, moved, operations = evidence.lifetimes, evidence.movement, evidence.operations
    rows = np.flatnonzero(evidence.large_request)
    partner, count = own.partner[rows].astype(np.intp), len(rows)
    partner[~evidence.large_request[partner]] = NONE
    found = _Requests(
        rows, own.is_receive[rows], np.ones(count, int), np.zeros(count), partner, partner.copy()
    )
    if not len(at := np.flatnonzero(own.is_collective[rows])):
        return found
    rows = rows[at]
    is_root, has_root = operations.rank[rows] == operations.peer[rows], operations.peer[rows] != NONE
    sent, received = operations.bytes[rows], operations.bytes_received[rows]
    keeps_all, keeps_a_block = (
        operations.has("function", *filter(kind.match, operations.names("function")))[rows]
        for kind in (_KEEPS_ALL, _KEEPS_A_BLOCK)
    )
    ranks = np.array([*map(len, evidence.arrays.communicators.members), 2])[operations.comm[rows]].clip(2)
    # A scatter's root receives only its own block.
    found.takes_in[at] = (received > 0) & ~(is_root & (sent > received))
    found.peers[at] = ranks - 1
    found.kept_bytes[at] = (
        own.size[rows] * np.where(keeps_all, 1, keeps_a_block / ranks) * (is_root | ~has_root)
    )
    to_ns = operations.post_ns[rows] - own.post[rows]
    found.last_to_work[at] = _greatest_member(
        evidence, rows, moved.work_end[rows] + to_ns, moved.done[rows] + to_ns
    )
    paid = (moved.paid_ns[rows].astype(np.int64) + 1) * found.takes_in[at]
    found.receiver[at] = _greatest_member(evidence, rows, paid, np.full(len(rows), paid.max()))
    return found


def progress(evidence: Evidence) -> Progress:
    activity = evidence.activity
    times = {"in_calls": activity.in_calls, "work": activity.work, "off_cpu": activity.off_cpu}
    given = {"requests": _requests(evidence), "transfer": evidence.exposure.transfer, **times}
    return Progress(**evidence.run("progress_of_requests", **given)["progress"])


def tally(evidence: Evidence) -> Tally:
    """For each place, and for its receivers apart: the count, the bytes, and the bytes with each answer."""
    own, answered = evidence.lifetimes, evidence.derived(progress)
    rows = np.flatnonzero(evidence.large_request & evidence.owned)
    blocks = answered.blocking_test[rows] != NONE
    is_quick = answered.tested[rows] & ~answered.test_unsure[rows]
    keys = {
        "place": evidence.post_place[rows],
        "takes_in": answered.takes_in[rows],
        "basis": evidence.basis[rows],
        "test_blocks": np.where(blocks, 1, (is_quick & (not evidence.trace.lacks_failed_polls)) - 1),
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
        # Receives can be watched, and a sender's calls may only wait for the copy that its receiver makes.
        own = both.where(both["takes_in"] == both["takes_in"].any())
        begins = _majority(own["bytes"], own["begun"], own["deferred"])
        # Receivers with no work of their own cannot tell that a sender held them up through its work.
        if begins is None and _majority(both["bytes"], both["begun"], both["deferred"]) is False:
            begins = False
        records.append(
            {
                "site": places.labels[place],
                "user_site": places.user_labels[place],
                "test_blocks": _majority(own["bytes"], own["test_blocks"] == 1, own["test_blocks"] == 0),
                "start_transfers": begins,
                "basis": BASES[int(np.bincount(own["basis"], own["bytes"]).argmax())],
                **both.totals(),
            }
        )
    columns = ["site", "test_blocks", "start_transfers", "basis", "count", "bytes", "user_site"]
    table = pd.DataFrame(records, columns=columns, dtype=object).astype({"count": int, "bytes": int})
    return table.sort_values("bytes", ascending=False, kind="stable", ignore_index=True)
