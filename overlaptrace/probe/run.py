"""The whole probe: one survey, then more under each setting to be tried."""

import dataclasses
import os
import shlex
import time
from collections.abc import Sequence

from overlaptrace.errors import LaunchError
from overlaptrace.mpi_settings import Setting
from overlaptrace.probe import library, ranking, settings
from overlaptrace.probe.job import Launch
from overlaptrace.probe.results import Probe, Trial
from overlaptrace.probe.survey import Selection, Survey, Watcher, groups, identify


def run_probe(
    launch: Launch,
    selection: Selection,
    watcher: Watcher,
    *,
    tries: Sequence[Setting] = (),
    try_known: bool = False,
    repeats: int = 3,
    options: Sequence[str] = (),
) -> Probe:
    """`options` are the command line's, for the command that reproduces the result."""
    began = time.monotonic()
    with library.environment_for(launch.launcher) as variables:
        launch = dataclasses.replace(launch, environment={**variables, **launch.environment})
        watcher.begin("starting MPI", 1)
        identity = identify(launch)
        system = identity.system
        tries = [*tries, *(settings.known_for(system.mpi, groups(system.hosts)) if try_known else ())]
        watcher.begin_survey(1, repeats * (1 + len(tries)) if tries else 1)
        probe = Survey(launch, system, selection, watcher).run()
        if probe.progress:
            # It loads pandas, which a probe of support alone can do without.
            from overlaptrace.probe.tracing import add_verdicts

            add_verdicts(launch, probe, watcher)
        trials = []
        if tries and ranking.cell_times(probe):
            trials = _try_settings(launch, selection, watcher, probe, tries, repeats)
        elif tries:
            probe.notes.append("No setting was tried, because none of the chosen operations was timed.")
    in_force = settings.in_force(os.environ)
    assignments = [f"{name}={shlex.quote(value)}" for name, value in in_force.items()]
    return dataclasses.replace(
        probe,
        command=" ".join(
            [*assignments, shlex.join(["overlaptrace", "probe", *options, "--", *launch.launcher])]
        ),
        settings=in_force,
        seconds=time.monotonic() - began,
        ranking=trials,
        notes=identity.notes + probe.notes,
    )


def _try_settings(
    launch: Launch,
    selection: Selection,
    watcher: Watcher,
    first: Probe,
    tries: Sequence[Setting],
    repeats: int,
) -> list[Trial]:
    units = {(row.scope, row.operation, row.bytes): row.work_units for row in first.progress}
    timed = {operation for _, operation, _ in ranking.cell_times(first)}
    with_support = dataclasses.replace(selection, work_units=units)
    timed_in_order = tuple(operation for operation in selection.operations if operation in timed)
    timings_only = dataclasses.replace(with_support, support=False, operations=timed_in_order)

    baseline = ranking.Candidate(Setting({}), [first])
    others = [ranking.Candidate(setting) for setting in tries]
    # Settings take turns, so that a change in the machine's load does not fall on one of them.
    turns = others + [baseline, *others] * (repeats - 1)
    for number, candidate in enumerate(turns, start=2):
        if candidate.failure:
            continue
        watcher.begin_survey(number, len(turns) + 1)
        changed = dataclasses.replace(
            launch, environment={**launch.environment, **candidate.setting.variables}
        )
        try:
            survey = Survey(
                changed, first.system, timings_only if candidate.surveys else with_support, watcher
            ).run()
        except LaunchError as error:
            if candidate is baseline:
                raise
            candidate.failure = f"MPI did not start: {error.args[0].splitlines()[-1].strip()}"
            continue
        candidate.surveys.append(survey)
        if candidate is not baseline:
            candidate.failure = ranking.regression(first, survey)
    return ranking.rank(baseline, others)
