"""`predict`, `sweep`, and what they add to `report`, as a user runs them."""

import json

import pytest
from click.testing import CliRunner
from predict.runs import halo, rdma
from support import allreduces, mpis
from support.built import MIB, Job

import overlaptrace
from overlaptrace.cli import group
from overlaptrace.errors import Inconclusive, OverlaptraceError
from overlaptrace.predict import prepare
from overlaptrace.probe.results import Link, Probe, System, to_json
from overlaptrace.units import parse_bandwidth


def run(*arguments):
    return CliRunner().invoke(group, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture
def folder(tmp_path):
    return halo(rdma(2)).write(tmp_path / "halo", 38_000)


def test_predict_gives_a_range_its_links_and_its_assumptions(folder):
    result = json.loads(run("predict", folder, "--bandwidth", "4GB/s", "--latency", "15us", "--json"))
    assert result["measured_seconds"] == pytest.approx(0.038)
    assert result["predicted_seconds"] == pytest.approx(0.030 + 8 * MIB / 4e9 + 30e-6, abs=3e-6)
    assert result["low_seconds"] < result["predicted_seconds"] < result["high_seconds"]
    assert result["gain_seconds"] == result["replayed_seconds"] - result["predicted_seconds"]
    text = run("predict", folder, "--progress", "perfect")
    assert text.startswith("With perfect progress, the run would take 30 ms")
    assert "from the trace's own messages" in text
    assert "Compute takes as long as it did" in text


def test_a_saved_probe_gives_the_link(folder, tmp_path):
    links = [Link("inter-node", 8, 2e-6, 2e-6), Link("inter-node", MIB, 1.002e-3, 1.002e-3)]
    (saved := tmp_path / "probe.json").write_text(
        to_json(Probe(System("", "", "", [], "", "", {}), links=links))
    )
    assert "latency 2 µs and 8.39 Gbit/s, from the probe" in run("predict", folder, "--probe", saved)


def test_with_nothing_changed_predict_gives_what_the_report_gives(folder):
    predicted = json.loads(run("predict", folder, "--json"))
    reported = json.loads(mpis.overlaptrace("report", folder, "--json").stdout)
    for key in ("efficiency", "critical_path"):
        assert predicted[key] == reported[key] is not None
    assert predicted["findings"][0]["gain_seconds"] == reported["findings"][0]["gain_seconds"]
    assert reported["findings"][0]["gain_seconds"] == pytest.approx(0.008, abs=1e-4)
    text = mpis.overlaptrace("report", folder).stdout
    assert "16 ms summed over ranks 0-1 (21%), a fix gains up to 21%" in " ".join(text.split())
    assert "load balance 100% x serialisation 100% x transfer 79%" in text
    assert "79% compute before app.c:12" in text


def test_a_trace_with_gaps_is_refused_as_inconclusive(tmp_path):
    halo(Job(2)).write(tmp_path, None)
    result = mpis.overlaptrace("predict", tmp_path, check=False)
    assert (result.returncode, result.stdout) == (3, "")
    assert "has gaps" in result.stderr


def test_some_of_the_ranks_or_no_messages_are_refused(folder, tmp_path):
    with pytest.raises(Inconclusive):
        prepare(overlaptrace.load(folder, ranks=[0]))
    with pytest.raises(Inconclusive, match="no MPI messages"):
        prepare(Job(2).load(tmp_path / "idle", 100))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--bandwidth", "0gbit"], "at least 1 bit"),
        (["--bandwidth", "10"], "such as 500mbit"),
        (["--latency", "15"], "with its unit"),
        (["--ideal", "--latency", "1us"], "ideal network"),
    ],
)
def test_bad_options_name_their_cause(folder, arguments, cause):
    with pytest.raises(OverlaptraceError, match=cause):
        run("predict", folder, *arguments)


@pytest.mark.parametrize(
    ("text", "bits"),
    [
        ("1gbit", 1e9),
        ("500 Mbit/s", 5e8),
        ("100Gbps", 1e11),
        ("25Gb", 25e9),
        ("12.5GB/s", 1e11),
        ("1MiB/s", 2**23),
    ],
)
def test_rates_are_read_as_people_write_them(text, bits):
    assert parse_bandwidth(text) == bits


def test_sweep_names_the_crossover_and_plots_it(tmp_path):
    folders = [allreduces.reduce_bcast(tmp_path / "tree", 4), allreduces.allgather(tmp_path / "<b>all", 4)]
    text = run("sweep", *folders, "-o", tmp_path / "sweep.html")
    assert text.startswith("<b>all beats tree from a latency of 2.33 µs.")
    page = (tmp_path / "sweep.html").read_text()
    assert "&lt;b&gt;all beats tree" in page
    assert "<b>all" not in page
    result = json.loads(run("sweep", *folders, "--from", "10us", "--to", "1ms", "--json"))
    assert (result["crossovers"], result["latency_seconds"][::12]) == ([], pytest.approx([1e-5, 1e-3]))
    with pytest.raises(OverlaptraceError, match="two or more"):
        run("sweep", folders[0], folders[0])
