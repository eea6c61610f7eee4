import ast

import pytest
from support.mpis import SAMPLES, overlaptrace

from overlaptrace.demo import files as sample_files
from overlaptrace.errors import OverlaptraceError


def test_listing_has_every_python_sample_with_its_docstrings_first_line():
    listed = dict(line.split(maxsplit=1) for line in overlaptrace("samples").stdout.splitlines() if line)
    for path in SAMPLES.glob("*.py"):
        assert listed[path.name] == ast.get_docstring(ast.parse(path.read_text())).splitlines()[0]
    assert "README.md" not in listed


def test_samples_import_nothing_from_overlaptrace_or_each_other():
    forbidden = {"overlaptrace", *(path.stem for path in SAMPLES.glob("*.py"))}
    for path in SAMPLES.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                modules = [node.module] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]
                assert not {module.partition(".")[0] for module in modules} & forbidden, path


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("new.py", '#!/usr/bin/env python\n"""What it shows."""\n'),
        ("new.c", "/* What it shows. */\n"),
        ("new.c", "/*\n * What it shows.\n */\n"),
        ("new.cu", "// What it shows.\n"),
        ("new.F90", "! What it shows.\n"),
    ],
)
def test_a_new_file_lists_itself(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert [(sample.name, sample.summary) for sample in sample_files.samples_in(tmp_path)] == [
        (name, "What it shows.")
    ]


def test_a_name_without_suffix_must_be_unambiguous(tmp_path):
    for name in ("twin.c", "twin.py"):
        (tmp_path / name).write_text("")
    with pytest.raises(OverlaptraceError, match=r"several samples; choose from twin\.c, twin\.py"):
        sample_files.find(sample_files.samples_in(tmp_path), "twin")


def test_a_copy_runs_alone_and_is_never_overwritten(tmp_path, openmpi):
    overlaptrace("samples", "allreduce", cwd=tmp_path)
    copy = tmp_path / "allreduce.py"
    assert "correct" in openmpi.run(openmpi.python, copy, "--count", "100", cwd=tmp_path).stdout

    copy.write_text("my edits")
    again = overlaptrace("samples", "allreduce.py", "-o", tmp_path, check=False)
    assert (again.returncode, copy.read_text()) == (2, "my edits")
    assert "exists already" in again.stderr


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [(["nonesuch"], "choose from allreduce.py"), (["halo3d", "-o", "no/such/x.py"], "cannot write")],
)
def test_bad_requests_name_the_remedy(tmp_path, arguments, complaint):
    done = overlaptrace("samples", *arguments, cwd=tmp_path, check=False)
    assert done.returncode == 2
    assert complaint in done.stderr
