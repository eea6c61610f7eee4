"""Names the function of each sample, and tells work from a thread that only spins."""

import os
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from overlaptrace.read.columns import Columns, group_numbers
from overlaptrace.read.rank import DecodedRank
from overlaptrace.read.symbols import function_names
from overlaptrace.team import Team
from overlaptrace.trace import table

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


def _names(parts: list[list[Address]], folder: Path) -> tuple[list[str], dict[Address, tuple[int, bool]]]:
    """All names, in order, and for each address its name's position and whether it spins."""
    wanted = defaultdict(list)
    for path, build_id, offset in sorted({address for part in parts for address in part}):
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
    codes = {name: code for code, name in enumerate(sorted(set(named.values())))}
    spins = {name: bool(_SPINNING.match(name)) for name in codes}
    return list(codes), {
        address: (codes[name], spins[name] or address[:2] in runtimes) for address, name in named.items()
    }


def samples_table(team: Team, samples: Columns, ranks: list[DecodedRank], folder: Path) -> pd.DataFrame:
    """Trace.samples. Its functions are those of all blocks."""
    modules = {rank.process.rank: rank.sampled_modules for rank in ranks}
    place = group_numbers(samples["rank"], samples["module"], samples["offset"])
    first = np.unique(place, return_index=True)[1]
    columns = (samples[name][first].tolist() for name in ("rank", "module", "offset"))
    addresses = [(*modules[rank][module], offset) for rank, module, offset in zip(*columns, strict=True)]
    names, known = team.combine(list(set(addresses)), lambda parts: _names(parts, folder))
    code, spinning = np.array([known[address] for address in addresses], np.int32).reshape(-1, 2)[place].T
    return table(
        "samples",
        **{name: samples[name] for name in ("rank", "thread", "time_ns", "cpu_ns")},
        function=pd.Categorical.from_codes(code, pd.Index(names, dtype=object)),
        spinning=spinning.astype(bool),
    )
