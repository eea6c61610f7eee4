"""The tutorial's commands do what it says, and the manual's links lead somewhere."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from support import mpis
from support.processes import missing, run

PAGES = [
    *mpis.ROOT.glob("*.md"),
    *(page for name in ("docs", "samples", "benchmarks") for page in (mpis.ROOT / name).rglob("*.md")),
]


def anchors(page):
    headings = re.findall(
        r"^#+ (.*)", re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL), re.MULTILINE
    )
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_page_and_heading():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert len(PAGES) > 20 and broken == []


@pytest.mark.alone
@pytest.mark.slow
def test_the_tutorial(tmp_path):
    openmpi = mpis.require("debian-openmpi")
    if not shutil.which("lmp") or not Path("/usr/share/lammps/examples/deposit").is_dir():
        missing("the tutorial needs Debian's lammps and lammps-examples")
    blocks = re.findall(r"```sh\n(.*?)```", (mpis.ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    script = "set -e; exec 2>&1\n" + "echo @@@\n".join(blocks)
    env = openmpi.env | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    output = run(["bash", "-c", script], env=env, cwd=tmp_path, timeout=240).stdout
    before, by_rank, _, after, diff, gate = (" ".join(part.split()) for part in output.split("@@@"))

    assert "mostly in waiting for peers" in before
    assert re.search(r"Root cause .*? on rank 0 1\. late-\w+ at LAMMPS_NS::CommBrick::reverse_comm", before)
    assert "By rank" in by_rank
    balance = [int(re.search(r"load balance (\d+)%", text)[1]) for text in (before, after)]
    assert balance[0] < 65 and balance[1] > 85
    # Whether a change stands out from the noise depends on the machine's load. Its sign and cause do not.
    assert re.search(r"exposed [\d.]+ m?s [\d.]+ m?s -[\d.]+ m?s \(-\d+%\)", diff)
    assert re.search(r"check passed.* Rank 0 is late.* with exit code [13]\.$", gate)
    assert {page.name for page in tmp_path.rglob("*.html")} == {"timeline.html", "steps.html", "diff.html"}
