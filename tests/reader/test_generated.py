"""The benchmarks' generator writes traces that are whole, and that keep every stage of the report busy."""

import sys

import pytest
from support.mpis import ROOT
from support.processes import run

from overlaptrace.analysis import analyse
from overlaptrace.read import load
from overlaptrace.render.report_json import report


@pytest.mark.parametrize("pending", [4, 20])
def test_a_generated_trace(tmp_path, pending):
    options = ["--ranks", 9, "--ranks-per-host", 4, "--calls", 5000, "--pending", pending]
    printed = run([sys.executable, ROOT / "benchmarks/generate.py", tmp_path, *options]).stdout
    trace = load(tmp_path)
    assert printed.startswith(f"{len(trace.calls):,} calls of 9 ranks")
    assert (trace.operations["state"] == "complete").all()
    assert trace.host_numbers.tolist() == [0, 0, 0, 0, 1, 1, 1, 1, 2]
    result = report(analyse(trace))
    assert result["complete"]
    assert (result["messages"]["unmatched"], result["messages"]["received_before_sent"]) == (0, 0)
    assert {"deferred-start", "blocking-test", "late-arrival"} <= {one["kind"] for one in result["findings"]}
