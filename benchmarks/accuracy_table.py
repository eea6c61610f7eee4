"""Scores traced runs against the three-run experiment, with no slack."""

import json
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from harness import print_header, print_row

from overlaptrace.analysis import open_run
from overlaptrace.analysis.results import Experiment, Overlap
from overlaptrace.render.verdict import hidden_text
from overlaptrace.trace.selection import WHOLE_RUN, Selection

TRACINGS = {"default": [], "calibrated": ["--calibrate"], "experiment": ["--experiment"]}
EXPERIMENTS = 5
CLOSE, CLOSE_BY_EXPERIMENT, NARROW = 10, 5, 25


def hidden_share(communication: float, work: float, both: float) -> float:
    return min(max(1 - (both - work) / communication, 0), 1)


def points(share: float) -> int:
    """As it is printed, so that the counts can be checked against the table."""
    return round(share * 100)


@dataclass(frozen=True)
class Row:
    name: str
    shares: list[float]  # of each three-run experiment
    default: Overlap
    calibrated: Overlap
    experiment: Experiment

    @staticmethod
    def read(name: str, folder: Path, selection: Selection = WHOLE_RUN) -> "Row":
        default, calibrated, held = (open_run(folder / own, selection).summarise()[0] for own in TRACINGS)
        shares = json.loads((folder / "truth.json").read_text())["shares"]
        return Row(name, shares, default.overlap, calibrated.overlap, held.experiment)

    @property
    def truth(self) -> int:
        return points(statistics.median(self.shares))

    def is_within(self, figure: Overlap | Experiment, most: int) -> bool:
        return figure.hidden is not None and abs(points(figure.hidden) - self.truth) <= most

    def holds_truth(self, figure: Overlap | Experiment) -> bool:
        return figure.hidden_low is not None and points(figure.hidden_low) <= self.truth <= points(
            figure.hidden_high
        )

    def is_in_scatter(self, figure: Experiment) -> bool:
        return figure.hidden is not None and points(min(self.shares)) <= points(figure.hidden) <= points(
            max(self.shares)
        )


def width(figure: Overlap | Experiment) -> int:
    return 100 if figure.hidden_low is None else points(figure.hidden_high) - points(figure.hidden_low)


def print_table(title: str, rows: Iterable[Row]) -> None:
    print(f"\n### {title}\n")
    print_header("Configuration", "Three runs", "Default", "`--calibrate`", "`--experiment`")
    done = []
    for row in rows:
        truth = f"{row.truth}% ({points(min(row.shares))}-{points(max(row.shares))}%)"
        print_row([row.name, truth, *map(hidden_text, (row.default, row.calibrated, row.experiment))])
        done.append(row)
    print()
    print_header(f"Of {len(done)}", "Close", "Bounds hold it", "Median width", "Widest")
    for name in TRACINGS:
        pairs = [(row, getattr(row, name)) for row in done]
        close = sum(
            row.is_within(figure, CLOSE_BY_EXPERIMENT) or row.is_in_scatter(figure)
            if name == "experiment"
            else row.is_within(figure, CLOSE) and width(figure) < NARROW
            for row, figure in pairs
        )
        widths = [width(figure) for _, figure in pairs]
        held = sum(row.holds_truth(figure) for row, figure in pairs)
        print_row([name, close, held, round(statistics.median(widths)), max(widths)])
