"""The samples, gated with overlaptrace's own pytest plugin. Run by `make gate`.

The runner may be any machine under any load, so only structure is judged here.
"""

from pathlib import Path

import pytest

HERE = Path(__file__).parent
SAMPLES = HERE.parent / "samples"
# Without single-copy transfers, which a container may forbid, MPICH behaves alike on every runner.
PORTABLE = {"MPIR_CVAR_CH4_CMA_ENABLE": "0"}
GATED = {
    "halo": "--steps 6 --messages 2",
    "halo3d": "--steps 6 --variant post-wait",
    "reductions": "--steps 6 --variant wait",
    "search_exchange": "--steps 6 --variant overlapped",
}


@pytest.mark.parametrize("name", GATED)
def test_sample_keeps_its_structure(overlap, name):
    report = overlap.run(SAMPLES / f"{name}.py", *GATED[name].split(), env=PORTABLE, timeout=120)
    report.assert_baseline(HERE / "baselines" / f"{name}.json", tolerance="off")
    if (rules := HERE / "rules" / f"{name}.toml").exists():
        report.assert_rules(rules)


def test_the_gate_stops_a_blocking_exchange(overlap):
    report = overlap.run(SAMPLES / "halo3d.py", "--steps", 6, "--variant", "chain", env=PORTABLE, timeout=120)
    with pytest.raises(AssertionError, match="FAILED  min-hidden"):
        report.assert_hidden("80%", min_size="1 MiB")
