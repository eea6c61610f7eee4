"""An export's CUDA work and calls, as RAW tables with each row's `process`."""

from typing import Any

import pandas as pd

from overlaptrace.read.device_tables import look_up, mapped, raw
from overlaptrace.read.importers.nsight.export import SPAN, Export
from overlaptrace.trace import NONE

TABLES = [f"CUPTI_ACTIVITY_KIND_{name}" for name in ("KERNEL", "MEMCPY", "MEMSET", "GRAPH_TRACE", "RUNTIME")]
WHOLE_GRAPH = "graph"
_NO_STREAM = 0xFFFFFFFF
_DIRECTIONS = {
    **dict.fromkeys([1, 3, 11], "host-to-device"),
    **dict.fromkeys([2, 4, 12], "device-to-host"),
    **dict.fromkeys([5, 6, 7, 8, 10, 13], "device-to-device"),
    9: "host-to-host",
}
_ON_STREAM = {
    "owner": "globalPid",
    "context": "contextId",
    "stream": "streamId",
    "correlation": "correlationId",
}


def _as_work(rows: pd.DataFrame, **more: Any) -> pd.DataFrame:
    same = rows[[*SPAN, "context", "stream", "correlation"]]
    work = raw(
        "work", **same, **more, bytes=rows["bytes"].clip(0, 2**50), device=rows["device"].clip(0, 2**31 - 1)
    )
    return work.assign(process=rows["process"])


def device_work(export: Export) -> pd.DataFrame:
    common = {**SPAN, **_ON_STREAM, "device": "deviceId", "bytes": "bytes"}
    kernels = export.numbers("CUPTI_ACTIVITY_KIND_KERNEL", **common, name="demangledName", short="shortName")
    copies = export.numbers("CUPTI_ACTIVITY_KIND_MEMCPY", **common, direction="copyKind")
    memsets = export.numbers("CUPTI_ACTIVITY_KIND_MEMSET", **common)
    # A graph that was traced as a whole is one span, with whatever it copied or communicated inside.
    graphs = export.numbers("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", **common)
    name = export.strings(kernels["name"].where(kernels["name"] != NONE, kernels["short"]))
    direction = mapped(copies["direction"], lambda kind: _DIRECTIONS.get(kind, "unknown"))
    parts = (
        _as_work(kernels, name=name),
        _as_work(copies, kind="copy", name=mapped(direction, "copy {}".format), direction=direction),
        _as_work(memsets, kind="memset", name="memset"),
        _as_work(graphs, name=WHOLE_GRAPH),
    )
    return pd.concat(parts, ignore_index=True)


def device_calls(export: Export) -> pd.DataFrame:
    calls = export.numbers(
        "CUPTI_ACTIVITY_KIND_RUNTIME", **SPAN, owner="globalTid", correlation="correlationId", name="nameId"
    )
    syncs, events = (
        export.numbers(f"CUPTI_ACTIVITY_KIND_{name}", **_ON_STREAM, event="eventSyncId")
        for name in ("SYNCHRONIZATION", "CUDA_EVENT")
    )
    recorded = look_up(syncs, events[events["event"] > 0], ["process", "event"], "correlation")
    details = pd.concat([syncs.assign(event_correlation=recorded), events.assign(event_correlation=NONE)])
    details["stream"] = details["stream"].replace(_NO_STREAM, NONE)
    return calls.assign(
        function=export.strings(calls["name"]),
        **{
            column: look_up(calls, details, ["process", "correlation"], column)
            for column in ("context", "stream", "event_correlation")
        },
    )
