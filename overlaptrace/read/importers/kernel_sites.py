"""Places for imported collectives' kernels: the operation, in the user's Python function or annotation."""

import dataclasses
import re
from collections import defaultdict

import numpy as np
import pandas as pd

from overlaptrace.trace import NONE, Frame, Trace, table

# As PyTorch names a frame. The line is where the function begins, and site-packages is left out of the path.
_PYTHON_FRAME = re.compile(r"(.+\.py)\((\d{1,9})\): (.+)")
_LIBRARY_FILE = re.compile(
    r"(^|.*/)(torch/|(site|dist)-packages/|lib/python3)|(threading|contextlib|runpy|functools)\.py"
)
# These say no more than the operation and the step do.
_NO_PLACE = re.compile(r"ProfilerStep|[nrx]ccl|NCCL|gloo:|record_param_comms")
# What tells one instance from the next. PyTorch's NVTX ranges end in such as ", op_id = 7".
_NUMBER = re.compile(r", \w+ = .*|[ _#:=-]*\d+$")


def _annotation(name: str) -> Frame | None:
    return None if not name or _NO_PLACE.match(name) else Frame(_NUMBER.sub("", name) or name, "", 0, "", "")


def _python_frame(name: str) -> Frame | None:
    if not (found := _PYTHON_FRAME.fullmatch(name)) or _LIBRARY_FILE.match(found[1]):
        return None
    return Frame(f"{found[1].rpartition('/')[2]}:{found[2]}", found[1], int(found[2]), found[3], "")


def _innermost(launches: pd.DataFrame, regions: pd.DataFrame) -> np.ndarray:
    """For each launch, in order of time: the code of the name of the deepest region round it, or NONE."""
    regions = regions.sort_values(["start_ns", "depth"], ascending=False)
    columns = (regions["start_ns"], regions["lane"], regions["end_ns"], regions["name"].cat.codes)
    coming = list(zip(*(values.tolist() for values in columns), strict=True))
    found, stacks = [], defaultdict[int, list[tuple[int, int]]](list)
    for lane, time_ns in launches.to_numpy().tolist():
        while coming and coming[-1][0] <= time_ns:
            _, own_lane, end_ns, code = coming.pop()
            stacks[own_lane].append((end_ns, code))
        while (stack := stacks[lane]) and stack[-1][0] <= time_ns:
            stack.pop()
        found.append(stack[-1][1] if stack else NONE)
    return np.array(found, np.int64)


def with_kernel_sites(trace: Trace, operations: pd.Series) -> Trace:
    """`operations` has the name of what each of some rows of Trace.device_work does."""
    if operations.empty:
        return trace
    work, regions = trace.device_work, trace.regions
    launches = work.loc[operations.index, ["launch_lane", "launch_ns"]].sort_values("launch_ns")
    keys, frames = {"operation": operations[launches.index].to_numpy()}, []
    for source, frame_of in (("sampled", _python_frame), ("marked", _annotation)):
        own = [frame_of(name) for name in regions["name"].cat.categories]
        is_place = np.array([frame is not None for frame in own], bool)[regions["name"].cat.codes]
        # Names that differ only in their numbers are one place.
        numbers = {frame: number for number, frame in enumerate(dict.fromkeys([None, *own]))}
        codes = _innermost(launches, regions[is_place & (regions["source"] == source)])
        keys[source] = np.array([numbers[frame] for frame in (*own, None)])[codes]
        frames.append(list(numbers))
    number, distinct = pd.MultiIndex.from_arrays(list(keys.values())).factorize()
    stacks = [
        (Frame(name, "", 0, name, ""), *filter(None, (frames[0][python], frames[1][marked])))
        for name, python, marked in distinct
    ]
    sites = table(
        "sites",
        label=[stack[0].label for stack in stacks],
        function=[stack[0].function for stack in stacks],
        stack=pd.Series(stacks, dtype=object),
        user_frame=[1 if len(stack) > 1 else NONE for stack in stacks],
    )
    site = np.full(len(work), NONE, np.int32)
    site[launches.index] = len(trace.sites) + number
    return dataclasses.replace(
        trace, sites=pd.concat([trace.sites, sites], ignore_index=True), device_work=work.assign(site=site)
    )
