"""Each cause on a real MPI. benchmarks/causes.py compares the gains with what the remedies measure."""

import pytest
from support import mpis
from support.cases import slow
from support.causes import CAUSES

from overlaptrace.analysis import open_run
from overlaptrace.analysis.findings import RULE_OF
from overlaptrace.predict import report_of

pytestmark = pytest.mark.alone

# Those that rest on a fact of the recorder's own, or on what each MPI does.
QUICK = {
    *(
        ("particles", "openmpi"),
        ("shuffled_tags", "mpich"),
        ("ranks_on_one_core", "mpich"),
        ("busy_target", "openmpi"),
    ),
    *(("busy_target", "mpich"), ("late_partitions", "openmpi"), ("pickled_list", "mpich")),
}
EVERY = [(name, mpi) for name in CAUSES for mpi in ("mpich", "openmpi")]


def report(folder, name, mpi, *arguments):
    cause, mpi = CAUSES[name], mpis.require(mpi)
    mpi.trace(folder, *cause.command(mpi), *arguments, ranks=cause.ranks)
    return report_of(open_run(folder))


@pytest.mark.parametrize(("name", "mpi"), [case if case in QUICK else slow(*case) for case in EVERY])
def test_the_true_cause_leads_with_its_line_and_a_gain(name, mpi, tmp_path):
    found, cause = report(tmp_path, name, mpi, "50"), CAUSES[name]
    first = found.summary.findings[0]
    assert first.kind == cause.kind
    assert cause.line in (first.leading_site, first.peer_site)
    assert found.outlook.gain(0).seconds > 0
    assert bool(first.example) == (cause.kind != "shared-core")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "mpi"), EVERY)
def test_the_mended_program_has_no_cause_to_speak_of(name, mpi, tmp_path):
    summary = report(tmp_path, name, mpi, "fixed", "50").summary
    # Received in order, its messages are still many and small.
    left = "small-messages" * (name == "shuffled_tags")
    costs = [own.seconds for own in summary.findings if RULE_OF[own.kind].depth and own.kind != left]
    assert sum(costs) < 0.05 * summary.run_seconds
