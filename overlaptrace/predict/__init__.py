"""Replays a trace with something changed. docs/predict.md has the model.

Trace → graph (steps, threads, streams) → first_guess (protocols, routes, latencies, rates, costs) →
fit (knobs) → replay (traffic, flows) → prediction, outlook, sweep
"""

from overlaptrace.predict.baseline import Baseline, prepare
from overlaptrace.predict.ordering import by_gain
from overlaptrace.predict.outlook import Gain, Outlook, full_outlook, report_outlook
from overlaptrace.predict.prediction import Prediction, predict
from overlaptrace.predict.scenario import Scenario
from overlaptrace.predict.sweep import Sweep, sweep_latency

__all__ = [
    "Baseline",
    "Gain",
    "Outlook",
    "Prediction",
    "Scenario",
    "Sweep",
    "by_gain",
    "full_outlook",
    "predict",
    "prepare",
    "report_outlook",
    "sweep_latency",
]
