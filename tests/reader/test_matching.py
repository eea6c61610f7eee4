"""The matcher, on any part of a run's operations."""

import numpy as np
import pytest

from overlaptrace.read.matching import match
from overlaptrace.trace import NONE, OPERATION_KINDS

SEND, RECEIVE = map(OPERATION_KINDS.index, ("send", "receive"))


@pytest.mark.parametrize("apart", [1, 64, 1 << 20])
@pytest.mark.parametrize("tags", [1, 500])
def test_ends_meet_by_envelope_and_place_alone(apart, tags):
    """A window has some ends of a channel, in any order, and their places may lie far apart."""
    random = np.random.default_rng(apart + tags)
    message, is_send = np.divmod(random.permutation(4000)[:3000], 2)
    zeros = np.zeros(len(message), int)
    operations = {
        "kind": np.where(is_send, SEND, RECEIVE),
        "rank": is_send,
        "peer": 1 - is_send,
        "tag": message % tags,
        "place": message // tags * apart,
        **dict.fromkeys(("state", "comm", "series"), zeros),
    }
    row_of = {end: row for row, end in enumerate(zip(message, is_send, strict=True))}
    expected = [row_of.get((number, 1 - side), NONE) for number, side in zip(message, is_send, strict=True)]
    assert match(operations)["partner"].tolist() == expected
