"""`make test-gpu`: traces programs on whichever GPUs this host has, with no network, and checks them.

Each module of hardware/ has `devices()`, their number, and `checks(options)`, which yields a name and a list
of faults for each trace that it makes.
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from gpu import toolkits
from gpu.hardware import cuda, hip, level_zero, opencl

VENDORS = {"cuda": cuda, "hip": hip, "level-zero": level_zero, "opencl": opencl}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vendor", choices=VENDORS, help="only this one")
    parser.add_argument("--gpu-aware", action="store_true", help="also send from device memory")
    parser.add_argument("-o", type=Path, default=toolkits.ROOT / "build/gpu-traces", help="where traces stay")
    options = parser.parse_args()
    wanted = [options.vendor] if options.vendor else list(VENDORS)
    present = [name for name in wanted if VENDORS[name].devices()]
    if options.vendor == "opencl" and opencl.devices(is_named=True):
        present = wanted
    if not present:
        sys.exit(f"test-gpu finds no device of {', '.join(wanted)}")
    options.o.mkdir(parents=True, exist_ok=True)
    failed = 0
    for vendor in present:
        for name, faults in VENDORS[vendor].checks(options):
            print(f"{'FAILED' if faults else 'passed'}  {name}", *faults, sep="\n    ", flush=True)
            failed += bool(faults)
    print(f"{failed} failed on {', '.join(present)}. The traces are in {options.o}.")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
