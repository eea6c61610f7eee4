"""Regions and Python stacks."""

import sys

import pytest
from support.processes import run

import overlaptrace

pytestmark = pytest.mark.alone


def test_regions_nest_and_keep_their_text(mpich, tmp_path):
    mpich.trace(tmp_path, *mpich.build("marked.py"))
    trace = overlaptrace.load(tmp_path)
    regions = trace.regions[trace.regions["rank"] == 0]
    counts = regions.groupby(["name", "depth"], observed=True).size().to_dict()
    assert counts == {("step <b>\x1b[2J", 0): 3, ("decorated", 1): 3, ("aside", 0): 1}
    barriers = trace.calls[(trace.calls["rank"] == 0) & (trace.calls["function"] == "MPI_Barrier")]
    inner = regions[regions["name"] == "decorated"].sort_values("start_ns")
    assert (inner["start_ns"].to_numpy() <= barriers["start_ns"].to_numpy()).all()
    assert (barriers["end_ns"].to_numpy() <= inner["end_ns"].to_numpy()).all()
    assert not trace.lanes["main"][regions.loc[regions["name"] == "aside", "lane"]].any()


def test_an_untraced_region_loads_nothing_and_wraps_nothing():
    script = """
import sys, overlaptrace
def work(): pass
assert overlaptrace.region("work")(work) is work
with overlaptrace.region("work"): pass
print(sorted({"ctypes", "numpy", "pandas", "plotly", "click"} & set(sys.modules)))
"""
    assert run([sys.executable, "-c", script]).stdout == "[]\n"


def test_a_region_without_a_name_says_how_to_give_one():
    with pytest.raises(TypeError, match="takes a name"):
        overlaptrace.region(print)


def test_python_stacks_lie_between_the_right_mpi_calls(mpi, tmp_path):
    """The Open MPI environment has neither overlaptrace nor pyinstrument."""
    mpi.trace(tmp_path / "trace", *mpi.build("busy.py"), flags=["--python-stacks"])
    trace = overlaptrace.load(tmp_path / "trace")
    for rank in (0, 1):
        barriers = trace.calls[(trace.calls["rank"] == rank) & (trace.calls["function"] == "MPI_Barrier")]
        frames = trace.regions[(trace.regions["rank"] == rank) & (trace.regions["source"] == "sampled")]
        for number, function in enumerate(("relax", "smooth")):
            middle = (barriers["end_ns"].iloc[number] + barriers["start_ns"].iloc[number + 1]) // 2
            stack = frames[(frames["start_ns"] <= middle) & (middle < frames["end_ns"])].sort_values("depth")
            assert [name.split()[0] for name in stack["name"]][:3] == ["<module>", function, "spin"]


def test_python_stacks_keep_the_users_own_sitecustomize(mpich, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("MINE = True\n")
    script = "import sitecustomize; from mpi4py import MPI; print(sitecustomize.MINE)"
    options = {"ranks": 1, "flags": ["--python-stacks"], "env": {"PYTHONPATH": str(tmp_path)}}
    assert mpich.trace(tmp_path / "trace", mpich.python, "-c", script, **options).stdout == "True\n"
