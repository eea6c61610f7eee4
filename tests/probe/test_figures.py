"""Shares, groups and rankings, from built figures."""

import pytest

from overlaptrace.probe import ranking, settings
from overlaptrace.probe.results import CollectiveTime, Probe, System
from overlaptrace.probe.survey import groups, hidden_share


@pytest.mark.parametrize(("work", "both", "hidden"), [(8, 9, 0.75), (8, 13, 0), (8, 7, 1), (3, 5, None)])
def test_hidden_share(work, both, hidden):
    assert hidden_share(4, work, both) == hidden


def test_each_scope_gets_its_own_ranks():
    assert groups(["a", "b", "b", "c", "b"]) == {"intra-node": [1, 2, 4], "inter-node": [0, 1, 3]}
    assert groups(["a", "b"]) == {"inter-node": [0, 1]}


def candidate(name, *seconds):
    system = System("MPI", "4.0", "", ["a", "a"], "", "", {})
    surveys = [
        Probe(system, collectives=[CollectiveTime("intra-node", "bcast", 8, 2, one)]) for one in seconds
    ]
    return ranking.Candidate(settings.Setting({"X": name} if name else {}), surveys)


def test_a_setting_wins_only_beyond_the_spread():
    others = [
        candidate("slow", 20, 21, 22),
        candidate("noisy", 5, 8, 12),
        candidate("fast", 4, 5, 6),
        candidate("barely", 9.6, 9.7, 9.8),
        candidate("once", 1),
    ]
    trials = ranking.rank(candidate("", 9.9, 10, 11), others)
    assert [(trial.settings.get("X"), trial.verdict, round(trial.relative_time, 2)) for trial in trials] == [
        ("once", "unrepeated", 0.1),
        ("fast", "faster", 0.5),
        ("noisy", "unclear", 0.8),
        ("barely", "same", 0.97),
        (None, "baseline", 1),
        ("slow", "slower", 2.1),
    ]
    assert trials[1].repeats == pytest.approx([0.4, 0.5, 0.6])


def test_try_splits_values_at_unescaped_commas():
    tried = settings.parse_try(r"UCX_TLS=sm\,self,tcp")
    assert [setting.variables for setting in tried] == [{"UCX_TLS": "sm,self"}, {"UCX_TLS": "tcp"}]


def test_known_settings_fit_the_mpi_and_the_job():
    def names(mpi, scope):
        return {name for setting in settings.known_for(mpi, [scope]) for name in setting.variables}

    assert "OMPI_MCA_smsc" in names("Open MPI v5.0.11", "intra-node") - names("Open MPI v4.1.4", "intra-node")
    assert "OMPI_MCA_smsc" not in names("Open MPI v5.0.11", "inter-node")


def test_only_mpi_settings_are_reported():
    environment = {"UCX_TLS": "sm", "HOME": "/home/me", "FI_CXI_AUTH_KEY": "1234"}
    assert settings.in_force(environment) == {"UCX_TLS": "sm"}
