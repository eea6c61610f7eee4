"""docs/python.md stays true to the code."""

import dataclasses
import re
from functools import cached_property

import pytest
from support.mpis import ROOT
from viewer import scenes

import overlaptrace
from overlaptrace import figures
from overlaptrace.analysis import Analysis
from overlaptrace.trace import SCHEMA, Trace

PAGE = (ROOT / "docs" / "python.md").read_text(encoding="utf-8")
SECTIONS = dict(re.findall(r"^#+ ([^\n]+)\n(.*?)(?=^#|\Z)", PAGE, re.MULTILINE | re.DOTALL))


def listed(section):
    """The names in the first column of a section's tables."""
    first_cells = re.findall(r"^\| (.*?) \|", SECTIONS[section], re.MULTILINE)
    return set(re.findall(r"`(\w+)`", " ".join(first_cells)))


@pytest.mark.parametrize("table", [*SCHEMA, "messages"])
def test_every_column_is_explained(table):
    assert listed(table) == set(getattr(scenes.gpu_only(), table).columns)


def test_every_attribute_and_figure_is_explained():
    assert listed("The tables") >= {field.name for field in dataclasses.fields(Trace)} - SCHEMA.keys()
    lazy = {name for name, value in vars(Analysis).items() if isinstance(value, cached_property)}
    lazy.remove("operation_causes")  # which users have as costs["cause"]
    assert listed("The analysis") == lazy | {field.name for field in dataclasses.fields(Analysis)}
    assert listed("Figures") == set(figures.__all__) - {"all_figures"}


def test_the_example_runs(monkeypatch, capsys):
    monkeypatch.setattr(overlaptrace, "load", lambda folder: scenes.halo())
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], {})
    assert re.search(r"MPI_Testall +halo.c:88.*blocking-test", capsys.readouterr().out, re.DOTALL)
