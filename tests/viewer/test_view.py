"""The view command, on a real run."""

import pytest
from support.mpis import SAMPLES, overlaptrace

from overlaptrace import load
from overlaptrace.units import format_seconds


@pytest.mark.alone
def test_a_real_halo_from_run_to_browser(mpich, tmp_path, open_page):
    folder = tmp_path / "trace"
    mpich.trace(folder, *mpich.build(SAMPLES / "halo.py"), "--steps", "4")
    assert overlaptrace("view", folder).stdout.strip() == str(folder / "timeline.html")
    timeline = open_page(folder / "timeline.html")
    timeline.pick("MPI_Recv_init")
    facts = timeline.facts("#details")[1]
    assert facts["Source"].startswith("halo.py:") and facts["Moving"].endswith("observed")

    start = int(load(folder).ranks["start_ns"].max()) // 10**6 + 1
    window = ["--from", f"{start}ms", "--to", f"{start + 10}ms"]
    overlaptrace("view", folder, "-o", tmp_path / "cut.html", "--ranks", "1", *window)
    notices = open_page(tmp_path / "cut.html").page.inner_text("#notices")
    assert f"cut to rank 1, {format_seconds(start / 1000)} to" in notices
    assert "The verdict and the other views cover the run from" in notices


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--ranks", "3-1"], "expected ranks"),
        (["--from", "5"], "its unit"),
        (["-o", "/no/such/a.html"], "no folder"),
    ],
)
def test_bad_options_get_one_message(tmp_path, options, message):
    result = overlaptrace("view", tmp_path, *options, check=False)
    assert result.returncode == 2 and message in result.stderr and result.stderr.count("\n") == 1
