"""Reading rules, as people write them."""

import pytest

from overlaptrace.check.rules import Baseline, Forbid, MaxExposed, MinHidden, Scope, project_rules, read_rules
from overlaptrace.errors import OverlaptraceError

CLEAN = """min-hidden = 0.8
forbid = ["blocking-test", "late-sender"]

[[rule]]
region = "halo"
min-size = 1048576
max-exposed = 0.05
"""
RULES = [
    MinHidden(0.8),
    Forbid("blocking-test"),
    Forbid("late-sender"),
    MaxExposed(0.05, Scope("halo", None, 2**20)),
]


@pytest.fixture
def read(tmp_path):
    def from_content(content, name="rules.toml"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_rules(tmp_path / name)

    return from_content


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.upper().replace("HALO", "halo"),
        CLEAN.replace("\n", "\r").replace(" = ", "\N{NO-BREAK SPACE}= "),
        CLEAN.replace("-", "_"),
        CLEAN.replace("0.8", '"80%"').replace("0.05", '" 5 % "').replace("1048576", '"1 MiB"'),
        CLEAN.replace('["blocking-test", "late-sender"]', '"Blocking Test, late-sender"'),
        "[Tool.OverlapTrace]\n" + CLEAN.replace("[[rule]]", "[[Tool.OverlapTrace.rules]]"),
    ],
)
def test_other_spellings_mean_the_same(read, content):
    assert read(content) == RULES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("min-hiden = 0.8", "did you mean min-hidden"),
        ('forbid = "blocking-tests"', "did you mean blocking-test"),
        ('[[rule]]\nforbid = "incast"\nregoin = "a"', "rule 1: unknown key 'regoin'; did you mean region"),
        ("min-hidden = 80", "ambiguous: write 80% or 0.8"),
        ("max-exposed = 1", "ambiguous: write 1% or 0.01"),
        ('min-hidden = "120%"', "from 0 to 1"),
        ("min-hidden = nan", "expected a share"),
        ("min-hidden = true", "expected a share"),
        ("min-hidden = -0.5", "expected a share"),
        ("min-hidden = 80%", 'line 1.*quote text such as "80%"'),
        ("min-hidden = 0.8\nMIN_HIDDEN = 0.1", "given twice"),
        ('region = "halo"', "nothing is asked in region halo"),
        ('[[rule]]\nbaseline = "b.json"', "move it above"),
        ('forbid = "incast"\nmin-size = "2M"\nmax-size = "1M"', "swap them"),
        ('forbid = "incast"\nsize = "big"', "expected a size"),
        ("min-hidden = 0.8\ntolerance = 0.1", "is for a baseline"),
        ("min-hidden = 0.9\n[tool.overlaptrace]\nmax-exposed = 0.5", "outside"),
        ("forbid = []", "has no rules"),
        ("", "has no rules"),
        (b"# caf\xe9\nmin-hidden = 0.8", "save it as UTF-8"),
    ],
)
def test_a_mistake_is_named(read, content, message):
    with pytest.raises(OverlaptraceError, match=f"rules.toml.*{message}"):
        read(content)


def test_the_project_is_found_from_a_subfolder_and_its_baseline_is_beside_it(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.overlaptrace]\nbaseline = "ci/b.json"\ntolerance = "10%"')
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/pyproject.toml").write_text('[project]\nname = "other"')
    assert project_rules(tmp_path / "sub") == [Baseline(str(tmp_path / "ci/b.json"), 0.1)]


def test_flags_replace_the_project_rules(cli, halo, tmp_path):
    trace = halo("deferred")
    assert cli("check", trace)[0] == 2
    (tmp_path / "pyproject.toml").write_text('[tool.overlaptrace]\nforbid = ["deferred-start"]')
    assert cli("check", trace)[0] == 1
    assert cli("check", trace, "--forbid", "incast")[0] == 0
    assert cli("check", trace, "--forbid", "incast", "--rules", "pyproject.toml")[0] == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--min-hidden", "80"], "ambiguous"),
        (["--min-hidden", "0.9", "--min-hidden", "0.1"], "given twice"),
        (["--rules", "absent.toml"], "cannot read the rules"),
        (["--baseline", "absent.json"], "overlaptrace baseline DIR"),
    ],
)
def test_bad_flags_exit_2(cli, halo, flags, message):
    code, output = cli("check", halo(), *flags)
    assert code == 2
    assert message in output
