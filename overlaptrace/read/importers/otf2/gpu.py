"""A process's GPU work and calls, as RAW tables."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from overlaptrace.read.device_tables import raw
from overlaptrace.read.importers.otf2.definitions import Location
from overlaptrace.read.importers.otf2.library import Kind
from overlaptrace.trace import DEVICE_CALL_KINDS, DIRECTIONS, NONE


def stream_columns(location: Location, position: int) -> dict[str, int]:
    """From a name such as CUDA[0:7]. Each location is a context of its own, since names can repeat."""
    numbers = [int(number) for number in re.findall(r"\d{1,9}", location.name)]
    device, stream = numbers[-2:] if len(numbers) > 1 else (0, position)
    return {"device": device, "context": position, "stream": stream}


def work(rows: pd.DataFrame, subjects: pd.DataFrame, stream: Mapping[str, int]) -> pd.DataFrame:
    name, is_copy = (subjects[column].to_numpy()[rows["subject"]] for column in ("name", "is_copy"))
    directions = pd.Series(name, dtype=object).map({f"copy {own}": own for own in DIRECTIONS})
    return raw(
        "work",
        **rows[["start_ns", "end_ns", "correlation"]],
        **stream,
        name=name,
        kind=np.where(is_copy, np.where(name == "memset", "memset", "copy"), "kernel"),
        direction=directions.astype(object).fillna("unknown"),
        bytes=rows["bytes"].clip(0, 2**50),
    )


def copies(loose: pd.DataFrame, stream: Mapping[str, int]) -> pd.DataFrame:
    """Score-P writes each as a one-sided operation, and then its completion."""
    rows = loose[(loose["kind"] == Kind.COPY) & (loose["kind"].shift(-1) == Kind.COPY_COMPLETE)]
    span = {"start_ns": rows["time"], "end_ns": loose["time"].to_numpy()[rows.index + 1]}
    return raw("work", **span, **stream, name="copy", kind="copy", bytes=rows["bytes"].clip(0, 2**50))


def calls(
    rows: pd.DataFrame, subjects: pd.DataFrame, thread: int, streams: Mapping[int, Mapping[str, int]]
) -> pd.DataFrame:
    """`streams` has stream_columns by location."""
    return raw(
        "calls",
        **rows[["start_ns", "end_ns", "correlation"]],
        **{
            name: rows["stream"].map({at: own[name] for at, own in streams.items()}).fillna(NONE)
            for name in ("context", "stream")
        },
        thread=thread,
        function=subjects["name"].to_numpy()[rows["subject"]],
        kind=rows["call_kind"].map(dict(enumerate(DEVICE_CALL_KINDS))).astype(object).fillna(""),
        event_correlation=rows["awaited"],
    )
