"""A program that times its own kernels and copies, on an Intel GPU. It needs mpi4py and PTI."""

import ctypes
import functools
import json
import sys

from gpu import toolkits
from gpu.hardware import jobs

from overlaptrace.probe.ranks.gpus.level_zero import devices_of

PROGRAM = toolkits.ROOT / "tests/level_zero/timed_exchange.py"
STEPS = 5
# How far PTI's times may stray from the host's.
CLOCK_SLACK_NS = 50_000
# The program is told a tick's length in whole nanoseconds.
DURATION_SLACK = 0.02


def devices():
    try:
        return len(devices_of(ctypes.CDLL("libze_loader.so.1")))
    except OSError:
        return 0


def faults(trace, output, send, steps=STEPS):
    if found := [*trace.gaps, *filter(None, trace.ranks["gpu_problem"])]:
        return found
    work, calls = trace.device_work, trace.device_calls
    if unlaunched := int((work["device_call"] < 0).sum()):
        return [f"{unlaunched} kernels or copies have no launch"]
    if (ahead := (work["launch_ns"] - work["start_ns"]).max()) > CLOCK_SLACK_NS:
        found.append(f"work starts up to {ahead} ns before its launch")
    # The buffers are filled and checked by blocking copies.
    stepped = work[
        (calls["kind"].to_numpy()[work["device_call"]] != "blocking-copy") & ~work["communication"]
    ]
    for kind, by_events in json.loads(output.splitlines()[-1]).items():
        own = stepped[(stepped["kind"] == kind) & (stepped["rank"] == 0)]
        traced = int((own["end_ns"] - own["start_ns"]).sum())
        if len(own) != (expected := steps * (1 if kind == "kernel" else 2)):
            found.append(f"rank 0 has {len(own)} of kind {kind}, not {expected}")
        elif abs(traced - sum(by_events)) > DURATION_SLACK * traced:
            found.append(f"kind {kind} took {traced} ns in the trace, and {sum(by_events)} ns by its events")
    messages = trace.operations[trace.operations["function"].isin(["MPI_Isend", "MPI_Irecv"])]
    if (memory := set(messages["memory"])) != {send}:
        found.append(f"the buffers are taken for {sorted(memory)} memory")
    copied = {*stepped["source_address"], *stepped["target_address"]}
    if not set(messages["address"]) <= copied:
        found.append("no copy has the address of a message's buffer")
    return found


def checks(options):
    wheel = toolkits.ROOT / ".venvs/level-zero/pti/lib/libpti_view.so.1"
    # Used only where `run` finds no wheel of its own.
    variables = {"OVERLAPTRACE_PTI_WHEEL": str(wheel)} if wheel.exists() else {}
    for lists in ("immediate", "regular"):
        for send in ("pinned", "device")[: 1 + options.gpu_aware]:
            folder, program = (
                options.o / f"level-zero-{lists}-{send}",
                [sys.executable, PROGRAM, lists, send, str(STEPS)],
            )
            yield (
                folder.name,
                jobs.faults_of(program, folder, functools.partial(faults, send=send), variables),
            )
