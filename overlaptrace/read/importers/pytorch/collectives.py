"""Which kernels are collectives' own, and what the file says of them."""

import numpy as np
import pandas as pd

from overlaptrace.read.device_tables import filled, look_up
from overlaptrace.read.importers.profile import COLLECTIVES
from overlaptrace.read.importers.pytorch.events import FACT_COLUMNS, STEP, whole_number
from overlaptrace.read.kernel_names import is_communication, may_communicate
from overlaptrace.trace import NONE

# These launch compute too, or only wait.
_NOT_ONLY_COMMUNICATION = r"matmul|_mm|fused|pipelined|wait"


def _holder(launches: pd.DataFrame, ranges: pd.DataFrame, by: str | None = "thread") -> np.ndarray:
    """For each launch: the position of the range that began last before it, if that holds it, or NONE."""
    found = np.full(len(launches), NONE)
    left, right = (
        rows[["thread", "start_ns", "end_ns"]].astype(np.int64).assign(at=np.arange(len(rows)))
        for rows in (launches, ranges)
    )
    pairs = pd.merge_asof(left.sort_values("start_ns"), right.sort_values("start_ns"), on="start_ns", by=by)
    pairs = pairs[pairs["start_ns"] < pairs["end_ns_y"]]
    found[pairs["at_x"]] = pairs["at_y"]
    return found


def _at(values: pd.Series, rows: np.ndarray) -> np.ndarray:
    return np.hstack((values.to_numpy(), NONE if values.dtype.kind == "i" else ""))[rows]


def collectives(
    kernels: pd.DataFrame,
    facts: pd.DataFrame,
    calls: pd.DataFrame,
    operators: pd.DataFrame,
    ranges: pd.DataFrame,
) -> tuple[pd.Index, pd.DataFrame]:
    """The labels of those kernels, and their COLLECTIVES. `facts` are the kernels' own arguments."""
    code, names = pd.factorize(kernels["name"])
    is_named, may_be = (
        np.array([*map(own, names)], bool)[code] for own in (is_communication, may_communicate)
    )
    kernels, is_named = kernels[may_be], is_named[may_be]
    known = calls.assign(row=np.arange(len(calls)))[calls["correlation"] != NONE]
    call = look_up(kernels, known, ["correlation"], "row")
    launches = pd.DataFrame({name: _at(calls[name], call) for name in ("thread", "start_ns", "end_ns")})

    operators = operators[~operators["name"].str.contains(_NOT_ONLY_COMMUNICATION)]
    operator = _holder(launches, operators)
    # Beside a kernel that is known by its name, any other only serves it.
    is_alone = ~np.isin(operator, operator[is_named]) | (operator == NONE)
    is_own = is_named | (is_alone & ((operator != NONE) | kernels.index.isin(facts.index)))
    kernels, launches, operator = kernels[is_own], launches[is_own], operator[is_own]

    described = operators[operators["operation"] != ""]
    row, outer = facts.index.get_indexer(kernels.index), _holder(launches, described)
    columns = {
        name: np.where(row != NONE, _at(facts[name], row), _at(described[name], outer))
        for name in FACT_COLUMNS
    }
    called = operators["name"].str.extract(r":_?(\w*[^\W_])", expand=False).fillna("").astype(object)
    columns["operation"] = np.where(columns["operation"] != "", columns["operation"], _at(called, operator))
    steps = ranges[ranges["name"].str.startswith(STEP)]
    step = _at(steps["name"].map(whole_number).astype(np.int64), _holder(launches, steps, by=None))
    span = kernels[["device", "stream", "start_ns", "end_ns"]]
    return kernels.index, filled(COLLECTIVES, **span, **columns, step=step)
