"""The recorder loads on a cluster's older system, whichever compiler is loaded there."""

import re
import sys
from pathlib import Path

import pytest
from support import mpis
from support.processes import missing, run

from overlaptrace.resources import recorder_library

CMAKE = Path(sys.executable).with_name("cmake")


def test_it_needs_only_glibc_and_no_version_after_2_28():
    headers = run(["objdump", "-p", recorder_library()]).stdout
    needed = {name.split(".")[0] for name in re.findall(r"NEEDED +(\S+)", headers)}
    assert {name for name in needed if not name.startswith("ld-linux")} == {"libc", "libdl", "libpthread"}
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers))) <= 28


@pytest.fixture
def configure(tmp_path):
    """With a `cc` like Cray's, which links its own libraries into everything."""
    if not CMAKE.exists():
        missing("cmake is not installed; `make lint` installs it")
    (wrapper := tmp_path / "cc").write_text('#!/bin/sh\nexec gcc -Wl,--no-as-needed -lm "$@"\n')
    wrapper.chmod(0o755)
    command = [
        CMAKE,
        "-S",
        mpis.ROOT / "interpose",
        "-B",
        tmp_path / "build",
        f"-DPython_EXECUTABLE={sys.executable}",
    ]
    return lambda *flags: run([*command, *flags], env={"CC": str(wrapper)}).stdout


def test_gcc_is_preferred_to_a_sites_wrapper(configure, tmp_path):
    configure()
    assert re.search(
        r"CMAKE_C_COMPILER:\w+=\S*gcc$", (tmp_path / "build/CMakeCache.txt").read_text(), re.MULTILINE
    )


@pytest.mark.slow
def test_a_compiler_that_adds_libraries_is_refused(configure, tmp_path):
    configure(f"-DCMAKE_C_COMPILER={tmp_path}/cc")
    done = run([CMAKE, "--build", tmp_path / "build"], check=False, timeout=240)
    assert done.returncode
    assert "linked the recorder to libm.so.6" in done.stderr
