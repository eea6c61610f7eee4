"""A derived type moved far slower than its bytes would, were they packed by a plain loop."""

import numpy as np

from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.findings.rule import Found, Habit, Hits, Rule, Wording, both_ends_ns, first_lines
from overlaptrace.analysis.thresholds import HABIT_OF_BLOCKING, SLOWEST_COPY, USUAL_COPY
from overlaptrace.arrays import flags_at, scattered
from overlaptrace.arrays.columns import group_numbers
from overlaptrace.trace import DATATYPES, NONE
from overlaptrace.units import format_bytes

# With longer blocks, or fewer, the time goes by the bytes and not by the type.
LONGEST_BLOCK_BYTES, FEWEST_BLOCKS = 256, 64
CACHE_LINE_BYTES, PAGE_BYTES = 64, 4096
# Blocks that lie a page apart miss the TLB and defeat the prefetcher, whoever copies them.
PAGE_MISS_NS = 20
# A link of unknown rate may be as slow as 1 Gbit/s.
SLOWEST_LINK = 0.125
# The estimate of a plain loop is no better than this factor.
SLOWER = 1.25


def by_hand_ns(evidence: Evidence, rows: np.ndarray) -> np.ndarray:
    """What one end would pay: a loop that goes at the speed of memory, and a contiguous transfer."""
    size, moved = evidence.lifetimes.size[rows], evidence.movement
    block, stride = (
        evidence.operations[name][rows].astype(float) for name in ("block_bytes", "stride_bytes")
    )
    touched = np.clip(stride, block, block + CACHE_LINE_BYTES)
    each_ns = (touched + block) / USUAL_COPY + PAGE_MISS_NS * (stride >= PAGE_BYTES)
    rate = np.where(moved.through_kernel[rows], SLOWEST_LINK, SLOWEST_COPY)
    crossing = np.where(np.isnan(moved.link_ns[rows]), size / rate, moved.link_ns[rows])
    moving = np.where(evidence.lifetimes.inter_node[rows], crossing, size / USUAL_COPY)
    # A collective both packs and unpacks.
    return (each_ns * size / np.maximum(block, 1) + moving) * (1 + evidence.lifetimes.is_collective[rows])


def detect(evidence: Evidence) -> Hits | None:
    own, block, count = evidence.lifetimes, evidence.operations.block_bytes, len(evidence.operations)
    if not block.any():
        return None
    rows = np.flatnonzero((block > 0) & (block <= LONGEST_BLOCK_BYTES) & own.communicates)
    rows = rows[own.size[rows] >= FEWEST_BLOCKS * block[rows]]
    # A message is named once: at its send, if that has such a type.
    eligible = flags_at(rows, count)
    eligible &= ~(own.is_receive & own.of_partner(eligible))
    by_hand = scattered(rows, by_hand_ns(evidence, rows), count)
    rows = np.flatnonzero(eligible)
    # An end that is contiguous waits for the other.
    partner = own.partner[rows]
    fair_ns = by_hand[rows] + np.where(by_hand[partner] > 0, by_hand[partner], by_hand[rows]) * (
        partner != NONE
    )
    paid_ns = both_ends_ns(evidence, rows)
    rows, paid_ns, fair_ns = (values[paid_ns > SLOWER * fair_ns] for values in (rows, paid_ns, fair_ns))
    call, facts = (
        evidence.operations.post_call[rows],
        {"datatype": evidence.operations.datatype[rows], "block": block[rows]},
    )
    return Hits(
        rows,
        call,
        paid_ns,
        habit=Habit(eligible, HABIT_OF_BLOCKING),
        facts=facts,
        keys={"place": evidence.post_place[rows]},
        sites=first_lines(
            evidence, call, group_numbers(*facts.values(), evidence.operations.stride_bytes[rows])
        ),
    )


def describe(found: Found) -> Wording:
    size, block = found.median("size"), found.median("block")
    datatype = DATATYPES[int(found.commonest("datatype")[0])]
    return Wording(
        "MPI packs a derived datatype far more slowly than it could copy the bytes.",
        f"{found.things} at {', '.join(found.lines('place'))} have a datatype ({datatype}) of "
        f"{round(size / block):,} blocks of {format_bytes(block)}, and cost {found.typical()} each.",
        "Pack and unpack with plain loops, and send contiguous data. Overlap cannot hide a core's own work.",
        example="pack-by-hand",
    )


RULE = Rule("slow-datatype", detect, describe, depth=2)
