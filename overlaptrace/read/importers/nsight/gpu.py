"""An export's CUDA work and calls, as RAW tables with each row's `process`."""

import pandas as pd

from overlaptrace.read.device_tables import look_up
from overlaptrace.read.importers.nsight.export import SPAN, Export
from overlaptrace.trace import NONE

TABLES = [f"CUPTI_ACTIVITY_KIND_{name}" for name in ("KERNEL", "MEMCPY", "MEMSET", "GRAPH_TRACE", "RUNTIME")]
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


def device_work(export: Export) -> pd.DataFrame:
    common = {**SPAN, **_ON_STREAM, "device": "deviceId", "bytes": "bytes"}
    kernels = export.numbers("CUPTI_ACTIVITY_KIND_KERNEL", **common, name="demangledName", short="shortName")
    copies = export.numbers("CUPTI_ACTIVITY_KIND_MEMCPY", **common, direction="copyKind")
    memsets = export.numbers("CUPTI_ACTIVITY_KIND_MEMSET", **common)
    # A graph that was traced as a whole is one span, with whatever it copied or communicated inside.
    graphs = export.numbers("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", **common)
    name = export.strings(kernels["name"].where(kernels["name"] != NONE, kernels["short"]))
    direction = copies["direction"].map(_DIRECTIONS).astype(object).fillna("unknown")
    work = pd.concat(
        [
            kernels.assign(kind="kernel", name=name, direction="unknown"),
            copies.assign(kind="copy", name="copy " + direction, direction=direction),
            memsets.assign(kind="memset", name="memset", direction="unknown"),
            graphs.assign(kind="kernel", name="graph", direction="unknown"),
        ],
        ignore_index=True,
    )
    return work.assign(bytes=work["bytes"].clip(lower=0), device=work["device"].clip(0, 2**31 - 1))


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
