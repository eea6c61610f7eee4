"""The quick array operations, against the general ones that they stand in for."""

import numpy as np
import pandas as pd
import pytest

from overlaptrace import arrays
from overlaptrace.arrays.columns import group_numbers
from overlaptrace.arrays.sums import Sums
from overlaptrace.trace.arrays import Arrays


@pytest.mark.parametrize("length", [0, 1, 2, 300])
@pytest.mark.parametrize(("dtype", "most"), [(np.int8, 127), (np.int32, 3), (np.int64, 1 << 40)])
def test_orders_and_groups(length, dtype, most):
    values = np.random.default_rng(length).integers(-most, most, length, dtype)
    assert arrays.distinct(values).tolist() == np.unique(values).tolist()
    assert arrays.order_by(values).tolist() == np.argsort(values, kind="stable").tolist()
    groups = [np.flatnonzero(values == value).tolist() for value in np.unique(values)]
    assert [rows.tolist() for rows in arrays.rows_by_value(values)] == groups
    time = values[::-1] % 5
    assert arrays.order_within(values, time).tolist() == np.lexsort((time, values)).tolist()
    assert arrays.running_maximum(values).tolist() == np.maximum.accumulate(values).tolist()
    assert not length or arrays.median(values.astype(np.int64)) == np.median(values)
    assert arrays.is_ordered(values) == (values.tolist() == sorted(values))
    assert arrays.first_true(values > 0) == [*(values > 0), True].index(True)


@pytest.mark.parametrize("step", [1, 2**31, 2**61])
def test_keys_that_differ_in_few_bits_make_different_groups(step):
    keys = np.random.default_rng(0).integers(-2, 2, (4, 500)) * step
    numbers = {}
    expected = [numbers.setdefault(row, len(numbers)) for row in zip(*keys.tolist(), strict=True)]
    assert group_numbers(*keys).tolist() == expected


def test_flags_ignore_references_to_nothing():
    assert arrays.flags_at(np.array([1, -1]), 3).tolist() == [False, True, False]


def test_a_name_that_is_no_category_matches_nothing():
    table = Arrays(pd.DataFrame({"letter": pd.Categorical(["a", "b", None])}))
    assert table.has("letter", "b", "z").tolist() == [False, True, False]


@pytest.mark.parametrize(("length", "most"), [(0, 1), (5, 2), (20_000, 3), (20_000, 100)])
def test_sums_by_keys(length, most):
    """The last has more groups than the first table has room for."""
    random = np.random.default_rng(length + most)
    keys = {str(dtype): random.integers(-1, most, length).astype(dtype) for dtype in ("i1", "i2", "u4", "i8")}
    values = {
        f"of {dtype}": (200 * random.random(length)).astype(dtype) for dtype in ("?", "u1", "i4", "i8", "f8")
    }
    wanted = random.random(length) < 0.8
    found = Sums.by(keys, wanted, rows=None, **values).frame()
    rows = pd.DataFrame(keys | {"rows": 1} | values).astype(dict.fromkeys(["rows", *values], float))
    expected = rows[wanted].groupby(list(keys), sort=False, as_index=False).sum()
    pd.testing.assert_frame_equal(found, expected)


def test_sums_refuse_columns_of_different_lengths():
    with pytest.raises(ValueError, match="differ in length"):
        Sums.by({"key": np.array([1, 1, 2, 2])}, value=np.array([1.0, 2.0]))
