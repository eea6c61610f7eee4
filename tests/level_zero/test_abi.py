"""The recorder's and the probe's own declarations, against Level Zero's headers and loader."""

import ctypes
import re

from support import mpis
from support.processes import run

from overlaptrace.probe.ranks.gpus import level_zero as probe

ABI = mpis.ROOT / "interpose/gpu/level_zero/abi.h"
# What the headers may call the arguments at each of the recorder's positions.
ARGUMENTS = {
    "on": "hCommandList|hCommandListImmediate|hCommandQueue|hEvent|hFence|hDevice|hContext",
    "target": "dstptr",
    "source": "srcptr",
    "signal": "hSignalEvent|hEvent|hFence",
    "waits": "numWaitEvents phWaitEvents|numEvents phEvents",
    "lists": "numCommandLists phCommandLists",
    "timeout": "timeout",
    "device": "hDevice",
    "devices": "pCount phDevices",
    "description": "desc|altdesc",
    "bytes": "size",
    "address": "ptr",
    "made": "phContext|phEventPool|phCommandQueue|phCommandList|pptr",
}


def traced():
    rows = re.findall(r"^ +X\((\w+), (.*)\)", ABI.read_text(), re.MULTILINE)
    return {name: {role: int(at) for role, at in re.findall(r"\.(\w+) = (\d+)", rest)} for name, rest in rows}


def test_each_argument_is_where_the_headers_have_it(double):
    header = re.sub(r"//.*", "", (double.headers / "level_zero/ze_api.h").read_text())
    declared = {
        name: [argument.split()[-1] for argument in arguments.split(",")]
        for name, arguments in re.findall(r"^ze(\w+)\(([^)]+)\);", header, re.MULTILINE)
    }
    compared = traced().keys() & declared.keys()
    assert len(compared) > 30
    for name in compared:
        for role, at in traced()[name].items():
            assert re.match(rf"({ARGUMENTS[role]})\b", " ".join(declared[name][at - 1 :])), (name, role)


def test_the_loader_can_trace_each_function(double):
    symbols = run(
        ["nm", "--dynamic", "--defined-only", double.libraries / "libze_loader.so.1"]
    ).stdout.split()
    assert {f"zelTracer{name}RegisterCallback" for name in traced()} <= set(symbols)


def test_constants_and_structures_agree_with_the_headers(double, tmp_path):
    constants = re.findall(r"\b(ZEL?_\w+) = (\w+)", ABI.read_text())
    kinds = [
        "DEVICE_PROPERTIES",
        "CONTEXT_DESC",
        "COMMAND_QUEUE_DESC",
        "DEVICE_MEM_ALLOC_DESC",
        "HOST_MEM_ALLOC_DESC",
    ]
    structures = re.findall(r"^struct (ze\w+) (\{.*?\});", ABI.read_text(), re.MULTILINE | re.DOTALL)
    assert len(constants) > 5 and len(structures) == 2
    equal = [
        *constants,
        *((f"ZE_STRUCTURE_TYPE_{kind}", getattr(probe, kind)) for kind in kinds),
        ("ZE_INIT_FLAG_GPU_ONLY", probe.GPU_ONLY),
        ("ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS", probe.SYNCHRONOUS),
        ("offsetof(ze_device_properties_t, name)", probe.NAME_OFFSET),
        ("ZE_MAX_DEVICE_NAME", probe.NAME_BYTES),
        (f"sizeof(ze_device_properties_t) <= {ctypes.sizeof(probe.structure(0))}", 1),
        *(
            (f"offsetof({name}_t, {field})", f"offsetof(struct {name}, {field})")
            for name, body in structures
            for field in re.findall(r"(\w+)[,;]", body)
        ),
    ]
    lines = [
        "#include <level_zero/layers/zel_tracing_api.h>",
        "#include <level_zero/layers/zel_tracing_register_cb.h>",
        *(f"struct {name} {body};" for name, body in structures),
        *(f'_Static_assert(({theirs}) == {ours}, "{theirs}");' for theirs, ours in equal),
    ]
    (source := tmp_path / "layouts.c").write_text("\n".join(lines) + "\n")
    run(["cc", "-fsyntax-only", f"-isystem{double.headers}", source])
