"""Runs the plain job and each setting in rounds, and judges each against the plain run of the same round."""

import math
import random
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from overlaptrace.mpi_settings import Setting
from overlaptrace.tune.runs import Outcome
from overlaptrace.uncertainty import Measure, interval

# Few runs can agree by chance, and a smaller change is not worth a line in a job script.
SMALLEST_CHANGE = 0.02
# A run hangs if it takes this many times the longest without a setting, and at least this long.
HANG_FACTOR, SHORTEST_HANG_SECONDS = 5, 10.0
# A setting that is surely slower, and by this much, is not worth more of an allocation.
HOPELESS = 0.25
# Without the plain job there is nothing to compare with.
MOST_PLAIN_FAILURES = 2


@dataclass
class Trial:
    setting: Setting
    seconds: dict[int, float] = field(default_factory=dict)  # by round
    failures: list[Outcome] = field(default_factory=list)

    @property
    def typical_seconds(self) -> float | None:
        return statistics.geometric_mean(self.seconds.values()) if self.seconds else None


class Judgement(NamedTuple):
    verdict: str  # "faster", "slower", "same" or "failed"
    # Shares of the plain job's time; negative is faster. The bounds need two rounds.
    change: float | None = None
    low: float | None = None
    high: float | None = None


class Tuning:
    """It holds the results so far at every moment, for an interrupt."""

    def __init__(self, settings: Sequence[Setting], rounds: int) -> None:
        self.plain, self.trials, self.rounds = Trial(Setting({})), [*map(Trial, settings)], rounds

    @property
    def most_runs(self) -> int:
        return self.rounds * (len(self.trials) + 1) * bool(self.trials)

    @property
    def plain_job_fails(self) -> bool:
        return len(self.plain.failures) >= MOST_PLAIN_FAILURES

    def _logs(self, trial: Trial) -> np.ndarray:
        """Of its time over the plain job's, in each round."""
        plain = self.plain.seconds
        return np.log([seconds / plain[own] for own, seconds in trial.seconds.items() if own in plain])

    def judge(self, trial: Trial) -> Judgement:
        """The intervals of all trials hold together, so that more settings give no more false gains."""
        if trial.failures:
            return Judgement("failed")
        if len(logs := self._logs(trial)) < 2:
            return Judgement("same", math.expm1(logs[0]) if len(logs) else None)
        # A few runs say little about their own scatter, so it is taken to be no less than the usual trial's.
        # That counts as half of the others' runs, as all are compared with the same plain ones.
        others = [own for other in self.trials if other is not trial and len(own := self._logs(other)) > 1]
        scatter = max(logs.std(ddof=1), np.median([own.std(ddof=1) for own in (logs, *others)]))
        freedom = len(logs) - 1 + sum(len(own) - 1 for own in others) / 2
        found = interval(Measure(logs.mean(), scatter / math.sqrt(len(logs)), freedom), len(self.trials))
        change, low, high = map(math.expm1, (found.estimate, found.low, found.high))
        if abs(change) < SMALLEST_CHANGE or low <= 0 <= high:
            return Judgement("same", change, low, high)
        return Judgement("faster" if change < 0 else "slower", change, low, high)

    @property
    def best(self) -> Trial | None:
        faster = [trial for trial in self.trials if self.judge(trial).verdict == "faster"]
        return min(faster, key=lambda trial: self.judge(trial).change or 0, default=None)

    def _goes_on(self, trial: Trial) -> bool:
        judged = self.judge(trial)
        return judged.verdict != "failed" and not (
            judged.verdict == "slower" and (judged.change or 0) > HOPELESS
        )

    def run(
        self,
        launch: Callable[[Mapping[str, str], float], Outcome],
        traced_seconds: float,
        timeout_seconds: float | None,
    ) -> Iterator[tuple[Trial, Outcome]]:
        """Yields after each launch. Each round has a new order, so that no setting always follows another."""
        shuffler = random.Random(0)
        for number in range(self.rounds):
            if not (trials := list(filter(self._goes_on, self.trials))):
                return
            for trial in shuffler.sample([self.plain, *trials], len(trials) + 1):
                longest = max([traced_seconds, *self.plain.seconds.values()])
                limit = timeout_seconds or max(HANG_FACTOR * longest, SHORTEST_HANG_SECONDS)
                if (outcome := launch(trial.setting.variables, limit)).failure:
                    trial.failures.append(outcome)
                else:
                    trial.seconds[number] = outcome.seconds
                yield trial, outcome
                if self.plain_job_fails:
                    return
