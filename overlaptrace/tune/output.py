"""What `tune` prints: a table that ends in the line to paste, or JSON."""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from overlaptrace.record.launchers import forwarding
from overlaptrace.tune.runs import Outcome
from overlaptrace.tune.trials import Trial, Tuning
from overlaptrace.units import counted, format_seconds, printable

SCHEMA_VERSION = 1
LAST_LINES = 5


def _assignments(variables: Mapping[str, str]) -> str:
    return " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())


def name_of(trial: Trial) -> str:
    return _assignments(trial.setting.variables) or "as it is"


def last_lines(outcome: Outcome) -> list[str]:
    return [f"    {line}" for line in outcome.output.splitlines() if line.strip()][-LAST_LINES:]


def job_line(command: Sequence[str], variables: Mapping[str, str]) -> str:
    """With whatever it takes for the launcher to pass them on."""
    words, environment = forwarding(command, variables)
    changed = {
        name: value
        for name, value in environment.items()
        if name in variables or value != os.environ.get(name)
    }
    return f"{_assignments(changed)} {shlex.join(words)}"


def _tried(tuning: Tuning) -> list[Trial]:
    """The best first, and failures last."""
    tried = [trial for trial in tuning.trials if trial.seconds or trial.failures]
    return sorted(tried, key=lambda trial: (bool(trial.failures), tuning.judge(trial).change or 0))


def as_json(tuning: Tuning, command: Sequence[str], interrupted: bool) -> dict[str, Any]:
    def runs(trial: Trial) -> dict[str, Any]:
        failure = trial.failures[0].failure if trial.failures else None
        return {"seconds": trial.typical_seconds, "runs": [*trial.seconds.values()], "failure": failure}

    def judged(trial: Trial) -> dict[str, Any]:
        verdict, change, low, high = tuning.judge(trial)
        about = {"settings": dict(trial.setting.variables), "reason": trial.setting.purpose}
        return (
            about
            | runs(trial)
            | {"change": change, "change_low": low, "change_high": high, "verdict": verdict}
        )

    best = tuning.best and dict(tuning.best.setting.variables)
    return {
        "schema": SCHEMA_VERSION,
        "plain": runs(tuning.plain),
        "trials": [*map(judged, _tried(tuning))],
        "best": best,
        "job_line": best and job_line(command, best),
        "interrupted": interrupted,
    }


def _rows(tuning: Tuning) -> Iterator[tuple[str, ...]]:
    yield "Verdict", "Change", "95% interval", "Time", "Runs", "Setting"
    for trial in (tuning.plain, *_tried(tuning)):
        verdict, change, low, high = (
            tuning.judge(trial) if trial is not tuning.plain else ("", None, None, None)
        )
        yield (
            verdict,
            "" if change is None else f"{change:+.1%}",
            "" if low is None or high is None else f"{low:+.1%} to {high:+.1%}",
            format_seconds(trial.typical_seconds) if trial.typical_seconds else "",
            str(len(trial.seconds)),
            name_of(trial) + f" ({trial.failures[0].failure})" if trial.failures else name_of(trial),
        )


def as_text(tuning: Tuning, command: Sequence[str], interrupted: bool) -> str:
    if not tuning.trials:
        return "No finding suggests a setting of this MPI. --try NAME=VALUE measures one of your own."
    rows = list(_rows(tuning))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows] + [""]
    if interrupted:
        lines.append(f"Interrupted after {counted(len(tuning.plain.seconds), 'round')} of {tuning.rounds}.")
    if best := tuning.best:
        lines += ["For your job script:", job_line(command, best.setting.variables)]
    elif all(tuning.judge(trial).low is None for trial in tuning.trials):
        lines.append("Too few runs ended to tell any setting from noise.")
    else:
        lines.append("No setting is faster than noise could explain. Run the job as it is.")
    return "\n".join(map(printable, lines))
