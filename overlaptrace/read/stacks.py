"""The Python stacks that `run --python-stacks` leaves beside a rank's files; see record/startup."""

import json

import numpy as np

from overlaptrace.arrays.columns import Columns
from overlaptrace.read.files import Process
from overlaptrace.record import folder

VERSION = 1


def read_stacks(process: Process, lane: int, lifetime_ns: tuple[int, int], gaps: list[str]) -> list[Columns]:
    """Frames as regions, cut to the rank's lifetime: one table, or none if there is no such file."""
    head = process.main
    path = head.path.with_name(folder.stacks_name(head.run, head.host, head.pid))
    if not path.exists():
        return []
    try:
        content = json.loads(path.read_bytes())
        if content["version"] > VERSION:
            raise ValueError(f"it has format version {content['version']}; upgrade overlaptrace")
        frame, depth, start, end = np.array(content["spans"], np.int64).reshape(-1, 4).T
        names = np.array([str(name) for name in content["frames"]], object)[frame]
    except (OSError, ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
        gaps.append(f"{path} cannot be read as Python stacks ({error}).")
        return []
    start, end = np.clip(start, *lifetime_ns), np.clip(end, *lifetime_ns)
    kept = end > start
    return [
        {
            "lane": np.full(kept.sum(), lane, np.int32),
            "name": names[kept],
            "source": np.full(kept.sum(), "sampled", object),
            "depth": np.clip(depth[kept], 0, 2**15 - 1).astype(np.int16),
            "start_ns": start[kept],
            "end_ns": end[kept],
        }
    ]
