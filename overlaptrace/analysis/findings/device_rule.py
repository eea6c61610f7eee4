"""What a GPU finding's module provides. Its cost and its line need not be those of an MPI call."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from overlaptrace.analysis.device_costs import DeviceCosts
from overlaptrace.analysis.evidence import Evidence
from overlaptrace.analysis.findings.rule import Wording


class Instances(NamedTuple):
    """A value for each operation that the rule applies to."""

    operation: np.ndarray
    site: np.ndarray  # its label
    cost_ns: np.ndarray
    # The parts of the cost that another finding may describe too: transfer time in MPI calls, and staging.
    in_calls_ns: np.ndarray
    in_staging_ns: np.ndarray
    basis: np.ndarray  # a position in BASES
    start_ns: np.ndarray
    end_ns: np.ndarray
    detail: np.ndarray  # whatever the rule's own wording needs


@dataclass(frozen=True)
class DeviceRule:
    kind: str
    detect: Callable[[Evidence, DeviceCosts], Instances | None]
    # Given this block's instances at one site, which may be none, as a table.
    describe: Callable[[Evidence, pd.DataFrame], Wording]
