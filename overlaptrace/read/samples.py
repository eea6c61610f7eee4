"""Names the function of each sample, and tells work from a thread that only spins."""

import os
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from overlaptrace.read.symbols import function_names

Address = tuple[str, str, int]  # a module's path and build identifier, and an offset in it

# No code in these libraries is the program's work. Wheels add a hash to their names.
_RUNTIMES = re.compile(
    r"lib(gomp|omp|iomp5|nvomp|craymp|xlsmp|tbb|abt|qthread"  # threads
    r"|mpi|mpich|mpifort|open-pal|open-rte|pmix|pmi2?|event"  # MPI
    r"|fabric|ucp|ucs|uct|ucc|psm2|ibverbs|mlx5|cxi"  # networks
    r"|cuda|hsa-runtime64|overlaptrace)([-_.]|$)|mca_|lib\w+-fi\."
)
# Nor is that in these functions. OpenBLAS's workers wait in the last, which a stripped build leaves nameless.
_SPINNING = re.compile(
    r"_*(GI_+)?(sched_yield|pthread_(yield|spin_|barrier_wait|cond_|mutex_(un|try)?lock|clockjoin)|futex_|lll_)"
    r"|syscall$|blas_thread_server$|\[lib\w*openblas"
)


def name_addresses(addresses: list[Address], folder: Path) -> tuple[pd.Categorical, np.ndarray]:
    """For each, its function, and whether a thread that is there only spins."""
    wanted = defaultdict(list)
    for path, build_id, offset in sorted(addresses):
        wanted[path, build_id].append(offset)
    runtimes = {module for module in wanted if _RUNTIMES.match(os.path.basename(module[0]))}
    found = function_names(
        {m: offsets for m, offsets in wanted.items() if m[0] and m not in runtimes}, folder
    )
    named = {
        (*module, offset): name or f"[{os.path.basename(module[0]) or 'generated code'}]"
        for module, offsets in wanted.items()
        for offset, name in zip(offsets, found.get(module, [""] * len(offsets)), strict=True)
    }
    names = pd.Index(sorted(set(named.values())), dtype=object)
    functions = pd.Categorical([named[address] for address in addresses], names)
    spins = np.array([bool(_SPINNING.match(name)) for name in names], bool)[functions.codes]
    return functions, spins | np.array([address[:2] in runtimes for address in addresses], bool)
