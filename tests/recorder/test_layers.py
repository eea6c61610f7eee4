"""The recorder's folders are layers, and each includes only from itself and from those below it."""

import os
import re
from pathlib import Path

import pytest
from support import mpis

SOURCES = mpis.ROOT / "interpose"
# From the bottom up. docs/development.md says what each holds.
LAYERS = ["core", "trace", "sites", "threads", "gpu", "pmpi", "watch", "wire", "mpi", "experiment", "wrap"]
OUTSIDE_THE_LAYERS = ["generate", "portable"]
GENERATED = {"functions.h": "trace", "wrappers.h": "wrap"}
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


def layer_of(name, beside, sources):
    """None for a header of the system."""
    for folder in (beside, sources):
        if (folder / name).is_file():
            return Path(os.path.relpath(folder / name, sources)).parts[0]
    return GENERATED.get(name)


def upward_includes(sources):
    return [
        f"{file.relative_to(sources)} includes {name}"
        for height, layer in enumerate(LAYERS)
        for file in sorted((sources / layer).rglob("*.[ch]"))
        for name in INCLUDE.findall(file.read_text())
        if layer_of(name, file.parent, sources) not in (None, *LAYERS[: height + 1])
    ]


def test_no_folder_includes_from_one_above_it():
    assert upward_includes(SOURCES) == []


def test_every_folder_has_its_place():
    folders = {file.relative_to(SOURCES).parts[0] for file in SOURCES.rglob("*.[ch]")}
    assert folders - set(OUTSIDE_THE_LAYERS) == set(LAYERS)


@pytest.mark.parametrize("header", ['"mpi/high.h"', "<mpi/high.h>", '"../mpi/high.h"', '"wrappers.h"'])
def test_an_upward_include_is_found_however_it_is_spelt(header, tmp_path):
    for file, text in {
        "mpi/high.h": '#include "trace/low.h"\n',
        "trace/low.h": f'#include <stdio.h>\n#include "functions.h"\n#include {header}\n',
    }.items():
        (tmp_path / file).parent.mkdir()
        (tmp_path / file).write_text(text)
    assert upward_includes(tmp_path) == [f"trace/low.h includes {header[1:-1]}"]
