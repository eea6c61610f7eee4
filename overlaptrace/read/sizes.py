"""How large the tasks are. None of these depends on the number of workers, so neither does a result."""

import numpy as np

# A window of this many records takes a worker about 200 MB, and far longer than its fixed costs.
WINDOW_RECORDS = 1 << 20
# With many ranks it grows, to give each rank this many: a read of 32 KiB, and some whole steps.
RANK_RECORDS = 1 << 10
# The share of a window that is read on either side too, so that what crosses its edges is seen whole.
MARGIN = 1 / 16
# Records are read in blocks, of which a rank has this many in a window.
WINDOW_BLOCKS, LARGEST_BLOCK_RECORDS = 32, 1 << 10
# A task of the scan takes whole ranks with this many records. So does one of the survey, which takes a longer
# rank in pieces of that size.
SCAN_RECORDS, SURVEY_RECORDS = 1 << 22, 1 << 20
# Either has at most this many ranks, and a task that only opens files has this many.
TASK_RANKS, FILES_OF_A_TASK = 256, 4096
# Clocks are fitted to the operations in about this many records.
CLOCK_RECORDS = 1 << 20


def window_records(ranks: int) -> int:
    return max(WINDOW_RECORDS, RANK_RECORDS * ranks)


def block_records(ranks: int) -> int:
    return max(min(window_records(ranks) // ranks // WINDOW_BLOCKS, LARGEST_BLOCK_RECORDS), 1)


def groups(weights: np.ndarray, most_weight: int, most_members: int) -> list[range]:
    """Consecutive ones, up to those limits. One that weighs more is alone."""
    found, first, total = [], 0, 0
    for number, weight in enumerate(weights.tolist()):
        if number > first and (total + weight > most_weight or number - first == most_members):
            found.append(range(first, number))
            first, total = number, 0
        total += weight
    return [*found, range(first, len(weights))]
