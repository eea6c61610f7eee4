"""An imported trace on disk: one NumPy archive of the Trace's columns, which needs no pickle.

Its entries are named TABLE.COLUMN. `manifest` is JSON, with the version, the Trace's other fields, and
`texts`: for each column of text, the values that its numbers stand for.
"""

import json
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from overlaptrace.arrays.columns import renumber
from overlaptrace.errors import TraceError
from overlaptrace.outputs import whole_file
from overlaptrace.trace import NONE, SCHEMA, Frame, Trace, table

VERSION = 2
TABLES = (
    "ranks",
    "lanes",
    "calls",
    "operations",
    "regions",
    "device_work",
    "device_calls",
    "pauses",
    "unsampled",
)
# column -> the table whose rows it holds.
_REFERENCES = {
    **dict.fromkeys(["lane", "launch_lane", "stream_lane"], "lanes"),
    **dict.fromkeys(["post_call", "complete_call", "mpi_call"], "calls"),
    **dict.fromkeys(["device_call", "event_call"], "device_calls"),
    "partner": "operations",
    "last_arrival": "device_work",
    "site": "sites",
    "comm": "communicators",
    "collective": "operations",  # no row, but there are no more collectives than those
}
_SHARED_TABLES = ("sites", "communicators")
# Within this, no sum or product that the analysis makes of them overflows.
_LARGEST_NUMBER = 2**53


def save(trace: Trace, path: Path) -> None:
    """The file appears whole or not at all."""
    arrays: dict[str, Any] = {}
    texts = {}
    for name in (*TABLES, *_SHARED_TABLES):
        for column, values in (
            getattr(trace, name).drop(columns=["stack", "members"], errors="ignore").items()
        ):
            key = f"{name}.{column}"
            if values.dtype.kind in "biuf":
                arrays[key] = values.to_numpy()
            else:
                arrays[key], distinct = pd.factorize(values)
                texts[key] = list(distinct)
    names = ("hosts", "gaps", "import_notes", "command", "imported_from", "lacks_failed_polls")
    facts = {name: getattr(trace, name) for name in names}
    facts["stacks"] = trace.sites["stack"].tolist()
    facts["members"] = [members.tolist() for members in trace.communicators["members"]]
    manifest = json.dumps({"version": VERSION, **facts, "texts": texts})
    with whole_file(path) as file:
        np.savez_compressed(file, manifest=np.frombuffer(manifest.encode(), np.uint8), **arrays)


def _nested_columns(manifest: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Version 1 has none."""
    if "stacks" not in manifest:
        return {}
    stacks = [
        tuple(
            Frame(str(label), str(file), int(line), str(name), str(module))
            for label, file, line, name, module in stack
        )
        for stack in manifest["stacks"]
    ]
    members = [np.array(own, np.int32).reshape(-1) for own in manifest["members"]]
    return {
        "sites": {"stack": pd.Series(stacks, dtype=object)},
        "communicators": {"members": pd.Series(members, dtype=object)},
    }


def _table(name: str, archive: Any, texts: dict[str, list[str]], **columns: Any) -> pd.DataFrame:
    """Columns that were added since the file was written take their defaults."""
    for column in SCHEMA[name]:
        if (key := f"{name}.{column}") in archive:
            values = archive[key]
            columns[column] = np.array([*map(str, texts[key])], object)[values] if key in texts else values
    return table(name, **columns)


def _check(tables: dict[str, pd.DataFrame], hosts: tuple[str, ...]) -> None:
    """The compiled loops trust what is checked here."""
    ranks, calls = tables["ranks"]["rank"], tables["calls"]
    if ranks.empty or not ranks.between(0, len(hosts) - 1).all() or (np.diff(ranks) <= 0).any():
        raise ValueError("it has no valid ranks")
    if not tables["operations"]["peer"].between(NONE, len(hosts) - 1).all():
        raise ValueError("operations.peer is out of range")
    if not pd.MultiIndex.from_frame(calls[["lane", "start_ns"]]).is_monotonic_increasing:
        raise ValueError("its calls are out of order")
    if (tables["sites"]["user_frame"] >= tables["sites"]["stack"].map(len)).any():
        raise ValueError("sites.user_frame is out of range")
    if not all(((own >= 0) & (own < len(hosts))).all() for own in tables["communicators"]["members"]):
        raise ValueError("communicators.members is out of range")
    for name, rows in tables.items():
        for column in rows.select_dtypes("int64"):
            if column != "pid" and not rows[column].between(-_LARGEST_NUMBER, _LARGEST_NUMBER).all():
                raise ValueError(f"{name}.{column} is out of range")
        if "rank" in rows and not rows["rank"].isin(ranks).all():
            raise ValueError(f"its {name} name an unknown rank")
        for column in rows.columns.intersection(list(_REFERENCES)):
            lowest = 0 if column == "post_call" else NONE
            if not rows[column].between(lowest, len(tables.get(_REFERENCES[column], ())) - 1).all():
                raise ValueError(f"{name}.{column} is out of range")


def _subset(tables: dict[str, pd.DataFrame], ranks: Sequence[int]) -> dict[str, pd.DataFrame]:
    kept = {name: tables[name]["rank"].isin(ranks).to_numpy() for name in TABLES}
    numbers = {name: np.where(rows, np.cumsum(rows) - 1, NONE) for name, rows in kept.items()}
    subset = dict(tables)
    for name in TABLES:
        rows = tables[name][kept[name]].reset_index(drop=True)
        for column, target in _REFERENCES.items():
            if column in rows and target in numbers and column != "collective":
                rows[column] = renumber(rows[column].to_numpy(), numbers[target])
        subset[name] = rows
    return subset


def load_imported(path: Path, ranks: Sequence[int] | None = None) -> Trace:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            manifest = json.loads(archive["manifest"].tobytes())
            if manifest["version"] > VERSION:
                raise TraceError(
                    f"{path} has format version {manifest['version']}, "
                    "newer than this overlaptrace can read; upgrade it"
                )
            nested = _nested_columns(manifest)
            tables = {
                name: _table(name, archive, manifest["texts"], **nested.get(name, {}))
                for name in (*TABLES, *_SHARED_TABLES)
            }
        # Version 1 does not say so, but Nsight Systems has never recorded them.
        lacks_polls = manifest.get("lacks_failed_polls", manifest["imported_from"] == "Nsight Systems")
        facts: dict[str, Any] = {"lacks_failed_polls": bool(lacks_polls)}
        facts |= {name: tuple(map(str, manifest.get(name, ()))) for name in ("hosts", "gaps", "import_notes")}
        facts |= {name: str(manifest[name]) for name in ("command", "imported_from")}
        _check(tables, facts["hosts"])
    except (
        *(OSError, EOFError, ValueError, LookupError, TypeError, RuntimeError, OverflowError),
        *(zipfile.BadZipFile, zlib.error),
    ) as error:
        raise TraceError(f"{path} is damaged ({error}); import the profiler's files again") from error
    if ranks is not None:
        if not ranks or set(ranks) - set(tables["ranks"]["rank"]):
            raise TraceError(f"{path.parent} does not hold the ranks asked for")
        tables = _subset(tables, ranks)
    return Trace(**tables, **facts)
