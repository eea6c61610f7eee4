"""A built halo exchange with exact times, whose faults can be switched on one by one."""

import pytest
from click.testing import CliRunner
from support.built import MIB, Job

from overlaptrace.cli import group
from overlaptrace.errors import OverlaptraceError

STEP, WORK = 10_000, 8_000


def _transfer(rank, at, receive, send, style, line, copy):
    """From the end of the posts, at `at` + 10 µs. Returns when the rank is through."""
    both, end = [receive, send], at + WORK
    if style == "hidden":
        rank.landed(receive, at + 10, end)
        rank.wait(end, 2, both, line=line + 20)
    elif style == "deferred":
        rank.landed(receive, end, end + copy)
        rank.wait(end, copy, both, line=line + 20)
    elif style == "wait-first":
        rank.landed(receive, at + 10, at + 10 + copy)
        rank.wait(at + 10, copy, both, line=line + 13)
    elif style == "blocking-test":
        rank.landed(receive, end, end + copy)
        rank.test(end, copy, both, line=line + 20)
    else:
        first, gap = {"fragments": (end, copy / 16), "polled": (at + 500, 450)}[style]
        for word in range(16):
            start = first + word * gap
            rank.test(
                start, copy / 16, both if word == 15 else (), line=line + (20 if style == "fragments" else 16)
            )
            rank.landed(receive, start, start + copy / 16, [word])


def halo_job(style="hidden", steps=10, shift=0, copy=800, late=0, starved=None, bcast=0, stall=0, **job):
    """Two ranks swap 4 MiB in each step of 10 ms, which `late` and `stall` lengthen. Times are µs.

    Rank 1 comes `late` to the barrier that ends each step, and by `stall` more in the last one.
    """
    job, at = Job(2, **job), 100
    for step in range(steps):
        delay = late + stall * (step == steps - 1)
        for number, rank in enumerate(job.ranks):
            receive = rank.irecv(at, 1 - number, 4 * MIB, line=shift + 10)
            send = rank.isend(at + 2, 1 - number, 4 * MIB, line=shift + 11)
            _transfer(rank, at, receive, send, style, shift, copy)
            rank.region("halo", at - 1, at + 9000)
            if bcast:
                rank.collective(
                    "Bcast", at + 9100, bcast, MIB * (number == 0), MIB * number, root=0, line=shift + 25
                )
            arrival = at + 9900 + delay * number
            rank.collective("Barrier", arrival, at + 9902 + delay - arrival, line=shift + 30)
        at += STEP + delay
    for rank, microseconds in zip(job.ranks, starved or (), strict=False):
        rank.fact("starved_at_start", 0)
        rank.fact("starved_at_end", microseconds * 1000)
    return job, at - 100 + 50


@pytest.fixture
def halo(tmp_path):
    """Writes a trace, and returns its folder."""
    count = iter(range(1000))

    def write(*arguments, name=None, finish=True, **options):
        job, end = halo_job(*arguments, **options)
        folder = job.write(tmp_path / (name or f"trace{next(count)}"), end if finish else None)
        (folder / "timeline.html").touch()  # or each failed check would spend a second drawing one
        return folder

    return write


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs a command in this process, in `tmp_path`. Returns its exit code and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def invoke(*words):
        try:
            result = CliRunner().invoke(group, list(map(str, words)), catch_exceptions=False)
        except OverlaptraceError as error:
            return error.exit_code, str(error)
        return result.exit_code, result.output

    return invoke
