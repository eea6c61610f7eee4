"""Devito's `basic` exchange against its `full` one, between two hosts. Needs root.

python benchmarks/devito_overlap.py [--keep DIR]
"""

import argparse
import json
import tempfile
from pathlib import Path

from accuracy_table import EXPERIMENTS, TRACINGS, Row, hidden_share, print_table
from applications.programs import DEVITO, devito_environment
from harness import HERE, mpis

from overlaptrace.trace.selection import Selection

TIMED_STEPS, TURNS, TRACED_STEPS = 20, 3, 100


def measure(rate: str, mode: str, folder: Path) -> Row:
    mpi, program = mpis.two_hosts(rate), [DEVITO / "python", HERE / "programs/acoustic_wave.py"]
    folder.mkdir(parents=True, exist_ok=True)
    env = devito_environment(mode, folder) | {"DEVITO_LOGGING": "ERROR"}
    if not (truth := folder / "truth.json").exists():
        (shim,) = mpi.build(HERE / "programs/no_peers.c", "-shared", "-fPIC")
        command = ["env", f"LD_PRELOAD={shim}", *program, TIMED_STEPS, TURNS]
        outputs = (mpi.run(*command, env=env, timeout=300).stdout for _ in range(EXPERIMENTS))
        truth.write_text(json.dumps({"shares": [hidden_share(*map(float, own.split())) for own in outputs]}))
    for name, flags in TRACINGS.items():
        if not (folder / name).exists():
            mpi.trace(folder / name, *program, TRACED_STEPS, flags=flags, env=env, timeout=300)
    return Row.read(f"{rate}, `{mode}`", folder, Selection(first_step=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="keep the measurements here, and use those already there")
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(parser.parse_args().keep or scratch)
        rows = [(rate, mode) for rate in ("1gbit", "4gbit") for mode in ("basic", "full")]
        print_table("Devito", (measure(rate, mode, root / f"devito-{rate}-{mode}") for rate, mode in rows))


if __name__ == "__main__":
    main()
