"""The order of findings by their gains."""

from dataclasses import replace

import pytest
from predict.runs import halo, loaded
from support.built import Job

from overlaptrace.analysis import Analysis, analyse
from overlaptrace.predict import Gain, Outlook, by_gain


@pytest.mark.parametrize(
    ("shares", "expected"),
    [
        ((0.01, 0.02, 0.3, 0.1), [("c", 0), ("d", 1), ("b", 2), ("a", 2)]),
        ((0.1, 0.101, 0.102, 0.103), [("a", 0), ("b", 0), ("c", 1), ("d", 2)]),
        ((0.0, 0.0, None, 0.25), [("d", 0), ("c", 1), ("a", 2), ("b", 2)]),
        ((0.0, 0.0, 0.012, 0.02), [("d", 0), ("a", 1), ("b", 1), ("c", 2)]),
        ((None,) * 4, [("a", 0), ("b", 0), ("c", 1), ("d", 2)]),
    ],
)
def test_groups_go_by_their_best_gain_and_then_by_cost(tmp_path, shares, expected):
    analysis = analyse(loaded(halo(Job(2)), tmp_path, 38_000))
    findings = tuple(
        replace(analysis.findings[0], site=site, group=group, seconds=cost * analysis.run_seconds)
        for site, group, cost in zip("abcd", (0, 0, 1, 2), (0.4, 0.3, 0.2, 0.1), strict=True)
    )
    gains = {site: None if s is None else Gain(s, s, site) for site, s in zip("abcd", shares, strict=True)}
    ordered, outlook = by_gain(replace(analysis, findings=findings), Outlook(gains=tuple(gains.values())))
    assert isinstance(ordered, Analysis)
    assert [(finding.site, finding.group) for finding in ordered.findings] == expected
    assert outlook.gains == tuple(gains[site] for site, _ in expected)
