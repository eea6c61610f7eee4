"""A latency sweep, as text, as JSON, and as a page that opens offline."""

import dataclasses
from typing import Any

from overlaptrace.predict import Sweep
from overlaptrace.units import format_seconds

SCHEMA_VERSION = 1
_CLOSE_UP = (
    "Each point is a replay. A close-up shows how much slower each of two runs is than the other. "
    "A grey band is the crossover's range, given how far each replay is from its measured run."
)


def verdicts(sweep: Sweep) -> list[str]:
    lines = []
    for crossover in sweep.crossovers:
        low, high = format_seconds(crossover.low_seconds), format_seconds(crossover.high_seconds)
        lines.append(
            f"{crossover.faster_above} beats {crossover.faster_below} from a latency of "
            f"{format_seconds(crossover.latency_seconds)}{f' ({low} to {high})' * (low != high)}."
        )
    if lines:
        return lines
    seconds = sweep.seconds
    span = f"from {format_seconds(seconds.index[0])} to {format_seconds(seconds.index[-1])}"
    if (seconds.max(axis=1) == seconds.min(axis=1)).all():
        return [f"No crossover: the runs take the same time at every latency {span}."]
    return [f"No crossover: {seconds.sum().idxmin()} is fastest at every latency {span}."]


def table(sweep: Sweep) -> list[list[str]]:
    """The heading first."""
    named = {"measured": sweep.measured_seconds, "replayed": sweep.replayed_seconds}
    named |= {format_seconds(latency): row for latency, row in sweep.seconds.iterrows()}
    names = list(sweep.seconds.columns)
    return [
        ["latency", *names],
        *([label, *(format_seconds(row[n]) for n in names)] for label, row in named.items()),
    ]


def sweep_json(sweep: Sweep) -> dict[str, Any]:
    return {
        "schema": SCHEMA_VERSION,
        "latency_seconds": sweep.seconds.index.tolist(),
        "traces": [
            {
                "name": name,
                "measured_seconds": sweep.measured_seconds[name],
                "replayed_seconds": sweep.replayed_seconds[name],
                "predicted_seconds": column.tolist(),
            }
            for name, column in sweep.seconds.items()
        ],
        "crossovers": [dataclasses.asdict(crossover) for crossover in sweep.crossovers],
        "assumptions": list(sweep.assumptions),
    }


def page(sweep: Sweep) -> str:
    from overlaptrace.figures import latency_sweep  # plotly is slow to import
    from overlaptrace.render import report_page as markup

    figure = latency_sweep(sweep)
    parts = [
        markup.card("", markup.plot(figure), markup.caption(_CLOSE_UP * bool(sweep.crossovers))),
        markup.beside(
            markup.card("It assumes", markup.bullets(sweep.assumptions)),
            markup.card("Run times", markup.table(table(sweep))),
        ),
    ]
    return markup.report_page("sweep", verdicts(sweep), parts, [figure])
