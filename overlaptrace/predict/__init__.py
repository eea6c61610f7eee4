"""Replays a trace with something changed. docs/predict.md has the model.

Evidence → graph (steps, threads, streams) → first_guess (protocols, waits, links, sources) → fit → Baseline.
A scenario or a fix changes its model, and replay/ runs that → prediction, outlook, sweep.
Of a large run, only a sample is replayed (sample, lengths). report.py does all that for a trace folder.
"""

from overlaptrace.predict.baseline import Baseline, prepare
from overlaptrace.predict.ordering import by_gain
from overlaptrace.predict.outlook import Gain, Outlook, full_outlook, report_outlook
from overlaptrace.predict.prediction import Prediction, predict
from overlaptrace.predict.report import Report, baseline_of, report_of
from overlaptrace.predict.scenario import Scenario
from overlaptrace.predict.sweep import Sweep, sweep_latency

__all__ = [
    "Baseline",
    "Gain",
    "Outlook",
    "Prediction",
    "Report",
    "Scenario",
    "Sweep",
    "baseline_of",
    "by_gain",
    "full_outlook",
    "predict",
    "prepare",
    "report_of",
    "report_outlook",
    "sweep_latency",
]
