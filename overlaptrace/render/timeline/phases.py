"""Divides the life of each request into the phases that its bar shows."""

import numpy as np
import pandas as pd

from overlaptrace.analysis.account import hiding
from overlaptrace.analysis.evidence import INFERRED, Evidence
from overlaptrace.analysis.findings.hits import stood_still
from overlaptrace.analysis.overlap import costs
from overlaptrace.analysis.thresholds import WIDE_BOUNDS

PHASES = ("posted", "stalled", "moving", "complete")
POSTED, STALLED, MOVING, COMPLETE = range(len(PHASES))

# A request is not called stalled when at least this share of its transfer was hidden.
_MOSTLY_HIDDEN = 0.8


def request_phases(evidence: Evidence) -> pd.DataFrame:
    """operation, phase, observed, unwitnessed, start_ns, end_ns. In order, and tiling each operation's life.

    A move is unwitnessed when its bytes landed while nobody looked, so that it may have been far shorter.
    """
    ns = evidence.derived(costs)
    low, hidden, high, paid = (
        ns[f"{name}_ns"] for name in ("hidden_low", "hidden", "hidden_high", "transfer")
    )
    # With wide bounds, only what was surely hidden is drawn as moving, and nothing says when it was over.
    is_unsure = high - low > WIDE_BOUNDS * (high + paid)
    requests = {
        "transfer_ns": paid,
        "hidden_ns": np.where(is_unsure, low, hidden),
        "is_unsure": is_unsure,
        "stood_still": stood_still(evidence),
        "mostly_hidden": (hidden >= 1) & (hidden >= _MOSTLY_HIDDEN * (hidden + paid)),
        # Too few changed words are no evidence to the analysis, and so none here.
        "has_evidence": evidence.basis != INFERRED,
    }
    given = {"requests": requests, "looks": evidence.arrays.landings, "compute": evidence.derived(hiding)}
    return pd.DataFrame(evidence.run("request_phases", **given)["tiles"], copy=False)
