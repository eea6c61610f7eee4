"""The plotly charts, for the timeline page and for notebooks."""

from overlaptrace.figures.report import (
    all_figures,
    communication_matrix,
    cost_by_finding,
    critical_path_by_line,
    exposed_by_cause,
    overlap_per_step,
    test_duration_against_bytes,
)
from overlaptrace.figures.sweep import latency_sweep

__all__ = [
    "all_figures",
    "communication_matrix",
    "cost_by_finding",
    "critical_path_by_line",
    "exposed_by_cause",
    "latency_sweep",
    "overlap_per_step",
    "test_duration_against_bytes",
]
