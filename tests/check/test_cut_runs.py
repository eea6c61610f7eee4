"""Checks, baselines and diffs are the same however a trace is cut into windows."""

import dataclasses
import html
import json
import re

import numpy as np
import pytest
from support.cases import slow
from support.mpis import ROOT
from support.windows import leaves, small_windows

from overlaptrace.analysis import open_run
from overlaptrace.arrays.sums import add_up
from overlaptrace.diff.batches import histogram, median_of
from overlaptrace.diff.measure import measure
from overlaptrace.diff.merge import merge
from overlaptrace.diff.reading import Reading
from overlaptrace.render.timeline.opening import extent
from overlaptrace.trace.selection import Selection
from overlaptrace.workers.pools import local_workers

UNEVEN = {"steps": 43, "bcast": 300, "late": 700, "stall": 20_000}
RULES = """
forbid = ["all"]
max-exposed = "1%"
min-hidden = "90%"

[[rule]]
region = "halo"
min-size = "1 MiB"
min-hidden = "90%"
max-exposed = "7.2%"
forbid = ["deferred-start"]

[[rule]]
max-size = "1 MiB"
max-exposed = "1%"

[[rule]]
size = "3 MiB"
max-exposed = "1%"
"""


def cut_into(windows, folder):
    return small_windows(int(open_run(folder).load.records_before(2**62) / windows))


def figures(reading):
    return leaves(dataclasses.asdict(merge([measure(reading)])))


def assert_alike(found, expected):
    def is_alike(one, other):
        return one == (pytest.approx(other, rel=1e-6, abs=1e-10) if isinstance(other, float) else other)

    pairs = {key: (found.get(key), expected.get(key)) for key in found | expected}
    assert not {key: pair for key, pair in pairs.items() if not is_alike(*pair)}


@pytest.mark.parametrize("windows", [slow(2), 7])
@pytest.mark.parametrize("style", ["deferred", slow("polled"), slow("blocking-test")])
@pytest.mark.parametrize(
    "part", [Selection(), Selection(first_step=4, last_step=40), Selection(region="halo")]
)
def test_a_profile(halo, style, part, windows):
    folder = halo(style, **UNEVEN)
    whole = figures(Reading(folder, part))
    with cut_into(windows, folder):
        reading = Reading(folder, part)
        assert not reading.run.is_held
        assert_alike(figures(reading), whole)


@pytest.mark.parametrize("fixture", ["format-3", "gpu-1", "threads-1"])
def test_a_profile_of_a_recorded_run_by_two_workers(fixture):
    whole = figures(Reading(folder := ROOT / "tests/fixtures" / fixture))
    with cut_into(3, folder), local_workers(2) as workers:
        reading = Reading(folder, workers=workers)
        assert not reading.run.is_held
        assert_alike(figures(reading), whole)


def test_a_check(cli, halo, tmp_path):
    (tmp_path / "rules.toml").write_text(RULES)
    folder = halo("deferred", **UNEVEN)
    words = ("check", folder, "--rules", "rules.toml", "--baseline", halo("polled", steps=43), "--json")
    code, whole = cli(*words)
    assert code == 1 and len({rule["status"] for rule in json.loads(whole)["rules"]}) == 3
    (timeline := folder / "overlaptrace-timeline.html").unlink()
    with cut_into(5, folder):
        assert cli(*words) == (code, whole)
    assert "deferred-start" in timeline.read_text()


def test_a_diff_and_its_page(cli, halo, tmp_path):
    sides = halo("polled", steps=43), halo("deferred", **UNEVEN)
    whole = cli("diff", *sides)
    with cut_into(5, sides[1]):
        assert cli("diff", *sides, "-o", "diff.html") == whole
    page = html.unescape((tmp_path / "diff.html").read_text())
    _, after = map(json.loads, re.findall(r'id="data-outline">(.*?)</script>', page))
    assert not after["whole"]
    assert after["extent"] == pytest.approx(extent(open_run(sides[1]).trace), abs=100_000)


@pytest.mark.parametrize("count", [1, 2, 7, 100_000])
def test_a_median_from_the_histograms_of_its_parts(count):
    values = np.random.default_rng(0).lognormal(10, 2, count)
    parts = ({"": histogram({}, part)} for part in np.array_split(values, 3))
    assert median_of(add_up(parts)[""]) == pytest.approx(np.median(values), rel=0.004 * (count > 7) + 1e-12)
