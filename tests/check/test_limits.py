"""The rules that need no baseline, and the forms that a check is written in."""

import dataclasses
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from support.built import MIB, Job

from overlaptrace import read
from overlaptrace.analysis.run import held_run
from overlaptrace.diff import reading


@pytest.mark.parametrize(
    ("style", "flags", "code"),
    [
        ("hidden", "--min-hidden 0.8 --max-exposed 1% --forbid all", 0),
        ("deferred", "--min-hidden 0.8", 1),
        # 805 µs of each 10 ms
        ("deferred", "--max-exposed 8.1%", 0),
        ("deferred", "--max-exposed 7.9%", 1),
        ("deferred", "--forbid deferred-start", 1),
        ("deferred", "--forbid blocking-test", 0),
        ("deferred", "--forbid blocking-test,deferred-start", 1),
        ("deferred", "--forbid deferred-start --region HALO", 1),
        ("deferred", "--forbid deferred-start --file app.c", 1),
        ("deferred", "--forbid deferred-start --file *.C", 1),
        ("deferred", "--forbid deferred-start --size 4MiB", 1),
        ("deferred", "--forbid deferred-start --max-exposed 0.1% --max-size 1KiB", 0),
        ("deferred", "--min-hidden 0.8 --min-size 1MiB", 1),
    ],
)
def test_exit_codes(cli, halo, style, flags, code):
    assert cli("check", halo(style), *flags.split())[0] == code


def test_one_line_is_judged_apart_in_each_region(cli, tmp_path):
    job = Job(2)
    for step in range(10):
        at, bad = 100 + step * 10_000, step % 2
        for number, rank in enumerate(job.ranks):
            requests = [rank.irecv(at, 1 - number, 4 * MIB), rank.isend(at + 2, 1 - number, 4 * MIB, line=2)]
            rank.landed(requests[0], *((at + 8000, at + 9000) if bad else (at + 10, at + 8000)))
            rank.wait(at + 8000, 1000 if bad else 2, requests, line=3)
            rank.region("bad" if bad else "good", at - 1, at + 9500)
    trace = job.write(tmp_path / "trace", 100_000)
    (trace / "timeline.html").touch()
    for rule in (["--forbid", "deferred-start"], ["--min-hidden", "0.8"], ["--max-exposed", "2%"]):
        assert [cli("check", trace, *rule, "--region", name)[0] for name in ("good", "bad")] == [0, 1]


def test_a_failure_names_rule_figure_line_and_timeline(cli, halo):
    trace = halo("deferred")
    (trace / "timeline.html").unlink()
    _, output = cli("check", trace, "--min-hidden", "80%")
    for part in ("FAILED  min-hidden 80%", "Hidden: 0%", "Line: app.c:10", "deferred-start"):
        assert part in output
    assert f"Timeline: {trace}/timeline.html#finding=1" in output
    assert (trace / "timeline.html").exists()


@pytest.mark.parametrize(
    ("scope", "hint"),
    [
        ("--region hallo", "did you mean halo"),
        ("--file pp.c", "did you mean app.c"),
        ("--size 1MiB", "to 4 MiB"),
    ],
)
def test_a_rule_that_matches_nothing_never_passes(cli, halo, scope, hint):
    code, output = cli("check", halo(), "--forbid", "incast", *scope.split())
    assert code == 3
    assert hint in output


@pytest.mark.parametrize("damage", ["no communication", "unfinished", "missing rank", "cut short"])
def test_an_unfit_trace_never_passes(cli, halo, tmp_path, damage):
    trace = halo(finish=damage != "unfinished")
    file = next(trace.glob("rank1.*"))
    if damage == "no communication":
        trace = Job(2).write(tmp_path / "silent", 1000)
    elif damage == "missing rank":
        file.unlink()
    elif damage == "cut short":
        file.write_bytes(file.read_bytes()[:2001])
    code, output = cli("check", trace, "--forbid", "incast", "--max-exposed", "99%", "--baseline", halo())
    assert code == 3
    assert "3 inconclusive." in output
    assert cli("baseline", trace)[0] == 3
    assert cli("diff", halo(), trace)[0] == 3


def test_wide_bounds_are_inconclusive(cli, halo):
    code, output = cli("check", halo(hosts=["a", "b"]), "--min-hidden", "0.99")
    assert code == 3
    assert "--calibrate" in output


def test_one_stall_does_not_fail_a_limit_on_time(cli, halo):
    assert cli("check", halo(stall=50_000), "--max-exposed", "5%")[0] == 3
    assert cli("check", halo(late=5_000), "--max-exposed", "5%")[0] == 1


@pytest.mark.parametrize("rule", ["--max-exposed=5%", "--forbid=late-arrival"])
def test_waiting_for_a_rank_without_a_cpu_is_inconclusive(cli, halo, rule):
    assert cli("check", halo(late=5000, starved=(0, 0)), rule)[0] == 1
    code, output = cli("check", halo(late=5000, starved=(0, 50_000)), rule)
    assert code == 3
    assert "Rank 1 had no CPU for 33%" in output


def test_a_failure_outweighs_a_doubt_in_every_form(cli, halo):
    Path("rules.toml").write_text(
        'min-hidden = 0.8\nforbid = "incast"\n[[rule]]\nmax-exposed = 0.5\nregion = "absent"'
    )
    code, output = cli(
        "check", halo("deferred"), "--rules", "rules.toml", "--json", "--junit", "out/junit.xml"
    )
    saved = json.loads(output)
    assert code == saved["exit_code"] == 1
    assert [rule["status"] for rule in saved["rules"]] == ["failed", "passed", "inconclusive"]
    suite = ElementTree.parse("out/junit.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert [case[0].tag for case in suite] == ["failure", "system-out", "error"]
    assert "app.c:10" in suite[0][0].text


def test_text_from_the_program_stays_text(cli, halo):
    name = "<img src=x>|[a](b)`\x1b[31m]]>&.c"
    flags = ["--forbid", "deferred-start", "--junit", "j.xml", "--markdown", "m.md"]
    _, output = cli("check", halo("deferred", file=name), *flags)
    shown = name.replace("\x1b", "\\x1b")
    assert shown in output
    assert shown in ElementTree.parse("j.xml").find(".//failure").text
    page = MarkdownIt().enable("table").render(Path("m.md").read_text())
    assert not any(tag in page for tag in ("<img", "<a ", "<code>"))
    assert page.count("<td>") == 3
    assert "&amp;.c:10, on ranks 0-1" in page


def _pytorch_trace(cli, hidden_in_backward):
    """Ten steps: a forward all-reduce with nothing beside it, and a backward one of 4 ms."""
    events = []

    def launch(name, at, start, took, stream):
        ids = {"correlation": len(events), "device": 0, "stream": stream}
        events.append({"cat": "cuda_runtime", "name": "cudaLaunchKernel", "ts": at, "dur": 5, "args": ids})
        events.append(
            {"cat": "kernel", "name": name, "ts": start, "dur": took, "pid": 0, "tid": stream, "args": ids}
        )

    for at in range(1000, 101_000, 10_000):
        events.append({"cat": "user_annotation", "name": "forward", "ts": at, "dur": 900})
        launch("ncclDevKernel_AllGather", at + 10, at + 100, 200, 20)
        events.append({"cat": "user_annotation", "name": "backward", "ts": at + 1000, "dur": 8000})
        launch("gemm", at + 1010, at + 1100, 4000, 7)
        launch("ncclDevKernel_AllReduce", at + 1020, at + (1100 if hidden_in_backward else 5100), 4000, 20)
    events = [{"ph": "X", "pid": 1, "tid": 1, **event} for event in events]
    Path("torch.json").write_text(json.dumps({"schemaVersion": 1, "traceEvents": events}))
    folder = f"imported-{hidden_in_backward}"
    assert cli("import", "torch.json", "-o", folder)[0] == 0
    return folder


def test_an_imported_trace_with_only_nccl_kernels(cli):
    good, bad = _pytorch_trace(cli, True), _pytorch_trace(cli, False)
    assert "Hidden: 95.2%" in cli("check", good, "--min-hidden", "0.9")[1]
    assert [cli("check", trace, "--min-hidden", "0.9")[0] for trace in (good, bad)] == [0, 1]
    assert [
        cli("check", good, "--min-hidden", "1", "--region", name)[0] for name in ("backward", "forward")
    ] == [0, 1]
    assert cli("check", good, "--forbid", "blocking-test")[0] == 3
    assert cli("baseline", good, "-o", "b.json")[0] == 0
    assert [cli("check", trace, "--baseline", "b.json")[0] for trace in (good, bad)] == [0, 1]
    assert json.loads(cli("diff", good, bad, "--json")[1])["verdict"] == "slower"


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ("--min-hidden 0.8", 3),
        ("--max-exposed 0.01%", 3),
        ("--forbid host-staging", 3),
        ("--forbid late-sender", 0),
    ],
)
def test_rules_that_need_the_gpu_are_inconclusive_without_its_data(cli, halo, monkeypatch, flags, code):
    folder = halo("hidden")
    trace = read.load(folder)
    without = dataclasses.replace(trace, ranks=trace.ranks.assign(gpu="absent"))
    monkeypatch.setattr(reading, "open_run", lambda *_: held_run(without))
    assert cli("check", folder, *flags.split())[0] == code
