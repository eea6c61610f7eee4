"""The quick array operations, against the general ones that they stand in for."""

import numpy as np
import pandas as pd
import pytest

from overlaptrace import arrays
from overlaptrace.arrays.columns import group_numbers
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
def test_groups_of_keys_too_wide_to_pack_into_one(step):
    keys = np.random.default_rng(0).integers(-2, 2, (4, 500)) * step
    numbers = {}
    expected = [numbers.setdefault(row, len(numbers)) for row in zip(*keys.tolist(), strict=True)]
    assert group_numbers(*keys).tolist() == expected


def test_flags_ignore_references_to_nothing():
    assert arrays.flags_at(np.array([1, -1]), 3).tolist() == [False, True, False]


def test_a_name_that_is_no_category_matches_nothing():
    table = Arrays(pd.DataFrame({"letter": pd.Categorical(["a", "b", None])}))
    assert table.has("letter", "b", "z").tolist() == [False, True, False]
