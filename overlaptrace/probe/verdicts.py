"""What the analysis says of a traced cell, and the figures from its trace that go with that."""

from collections.abc import Iterable
from statistics import median, median_low
from typing import Any

import pandas as pd

from overlaptrace.analysis import Analysis
from overlaptrace.probe.job import Cell
from overlaptrace.trace import Trace


def of_cell(analysis: Analysis, cell: Cell) -> dict[str, Any]:
    """Fields of a results.Progress; none if the trace lacks the cell."""
    # The ranks post from the first line of a file that is named after the site.
    start_site, test_site = f"{cell['start_site']}:1", f"{cell['test_site']}:1"
    if not (steps := _steps(analysis.trace, test_site)):
        return {}
    answers = analysis.progress.set_index("site")
    return {
        "test_blocks": answers["test_blocks"].get(test_site),
        "start_transfers": answers["start_transfers"].get(start_site),
        **_call_figures(analysis.trace, steps),
        **_landing_figures(analysis.trace, steps),
    }


def _steps(trace: Trace, site: str) -> list[pd.DataFrame]:
    """The operations that were posted there, parted wherever none was pending."""
    labels = trace.operations["post_call"].map(trace.calls["site"]).map(trace.sites["label"])
    posted = trace.operations[(labels == site) & (trace.operations["state"] == "complete")]
    begins = posted["post_ns"] >= posted["complete_ns"].cummax().shift(fill_value=0)
    return [step for _, step in posted.groupby(begins.cumsum())]


def _calls(trace: Trace, step: pd.DataFrame, role: str) -> pd.DataFrame:
    calls = trace.calls.iloc[step["post_call"].min() : step["complete_call"].max() + 1]
    return calls[calls["role"] == role]


def _call_figures(trace: Trace, steps: list[pd.DataFrame]) -> dict[str, Any]:
    posts, tests = ([_calls(trace, step, role) for step in steps] for role in ("post", "test"))
    return {
        "tests": median_low(int(calls["count"].sum()) for calls in tests),
        "longest_test_seconds": median(int(calls["longest_ns"].max()) for calls in tests) / 1e9,
        "start_seconds": median(int(calls["busy_ns"].sum()) for calls in posts) / 1e9,
    }


def _landing_figures(trace: Trace, steps: list[pd.DataFrame]) -> dict[str, Any]:
    """None unless the recorder watched the buffers, which it does for large receives."""
    early, together = [], []
    for step in steps:
        landings = trace.landings[trace.landings["operation"].isin(step.index)]
        if landings["operation"].nunique() < len(step):
            continue
        words = landings.pivot_table("words", "seen_ns", "operation", "sum", fill_value=0).cumsum()
        # A row for each look, and a column for each message.
        landed = words / words.iloc[-1]
        before_test = landed[landed.index <= _calls(trace, step, "test")["start_ns"].min()]
        early.append(float(before_test.mean(axis=1).to_numpy().max(initial=0)))
        part_way = ((landed > 0) & (landed < 1)).sum(axis=1)
        # The last look sees everything landed, so it says nothing of the order.
        together.append(_most(part_way.iloc[:-1] > 1))
    return {"landed_before_test": median(early), "messages_together": _most(together)} if early else {}


def _most(answers: Iterable[bool | None]) -> bool | None:
    """The answer that over half of them give, if any."""
    given = list(answers)
    return next((answer for answer in (True, False) if 2 * given.count(answer) > len(given)), None)
