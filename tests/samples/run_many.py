"""Run several samples in one job, since starting a job costs more than a small run.

usage: python -m mpi4py run_many.py SAMPLE 'ARGUMENTS' [SAMPLE 'ARGUMENTS']...
"""

import runpy
import sys

words = sys.argv[1:]
for sample, arguments in zip(words[::2], words[1::2], strict=True):
    sys.argv = [sample, *arguments.split()]
    try:
        runpy.run_path(sample, run_name="__main__")
    except SystemExit as ending:
        if ending.code:
            raise RuntimeError(f"{sample} {arguments} failed") from ending
