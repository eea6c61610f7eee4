"""How large the tasks are. None of these depends on the number of workers, so neither does a result."""

import numpy as np

# A window of this many records takes far longer than its fixed costs. A worker needs up to this much memory
# for each record of it.
WINDOW_RECORDS, RECORD_BYTES = 3 << 17, 1 << 10
# With many ranks it grows, to give each rank some whole steps: this many records, while that makes no more
# than this many windows' worth, and never fewer than an eighth of them.
RANK_RECORDS, MOST_GROWTH = 1 << 10, 5
# This share of a window is read on either side too, so that what crosses its edges is seen whole.
MARGIN = 1 / 16
# Records are read in blocks. A rank has this many in a window, within these sizes; smaller ones would make
# the index of blocks too large.
WINDOW_BLOCKS, SMALLEST_BLOCK_RECORDS, LARGEST_BLOCK_RECORDS = 64, 32, 1 << 10
# A task of the scan takes whole ranks with this many records. So does one of the survey, which takes a longer
# rank in pieces of that size.
SCAN_RECORDS, SURVEY_RECORDS = 1 << 22, 1 << 19
# Either has at most this many ranks, and a task that only opens files has this many.
TASK_RANKS, FILES_OF_A_TASK = 256, 4096
# Clocks are fitted to the operations in about this many records.
CLOCK_RECORDS = 1 << 20


def window_records(ranks: int) -> int:
    wanted = RANK_RECORDS * ranks
    return max(WINDOW_RECORDS, min(wanted, MOST_GROWTH * WINDOW_RECORDS), wanted // 8)


def margin_records(ranks: int) -> float:
    """A narrow window has half the margin of one that gives its ranks all they want."""
    return MARGIN * max(window_records(ranks), RANK_RECORDS * ranks / 2)


def block_records(ranks: int) -> int:
    return int(
        np.clip(WINDOW_RECORDS // ranks // WINDOW_BLOCKS, SMALLEST_BLOCK_RECORDS, LARGEST_BLOCK_RECORDS)
    )


def spare_records(ranks: int) -> int:
    """About so many are read with any stretch of time, since blocks are read whole."""
    return 2 * ranks * block_records(ranks)


def groups(weights: np.ndarray, most_weight: int, most_members: int) -> list[range]:
    """Consecutive ones, up to those limits. One that weighs more is alone."""
    found, first, total = [], 0, 0
    for number, weight in enumerate(weights.tolist()):
        if number > first and (total + weight > most_weight or number - first == most_members):
            found.append(range(first, number))
            first, total = number, 0
        total += weight
    return [*found, range(first, len(weights))]
