"""For `make test-gpu`: kernels and copies on each kind of list, and messages in Level Zero's memory.

usage: timed_exchange.py immediate|regular pinned|device STEPS
Rank 0 prints how long its kernels and copies took by their events. It needs no compiler and no headers.
"""

import json
import struct
import sys
from ctypes import c_char_p, c_size_t, c_uint32, c_uint64, c_void_p, cast

import numpy as np
from mpi4py import MPI

from overlaptrace.probe.ranks.gpus.level_zero import (
    COMMAND_QUEUE_DESC,
    DEVICE_PROPERTIES,
    open_gpu,
    structure,
)

COMMAND_LIST_DESC, EVENT_POOL_DESC, EVENT_DESC, MODULE_DESC, KERNEL_DESC = 0xF, 0x10, 0x11, 0x1B, 0x1D
ASYNCHRONOUS, HOST_VISIBLE, KERNEL_TIMESTAMP, SCOPE_HOST = 2, 1, 4, 4
TIMER_RESOLUTION_OFFSET = 80
FOREVER = c_uint64(2**64 - 1)
KERNEL, GROUPS, BYTES = b"nothing\0", 20_000, 4 << 20


def empty_kernel():
    """In SPIR-V. Each instruction is an opcode and its operands."""
    function, void, signature, label = range(1, 5)
    instructions = [
        (17, 4),  # Capability Addresses
        (17, 6),  # Capability Kernel
        (14, 2, 2),  # MemoryModel Physical64 OpenCL
        (15, 6, function, *struct.unpack("2I", KERNEL)),  # EntryPoint Kernel
        (19, void),  # TypeVoid
        (33, signature, void),  # TypeFunction
        (54, void, function, 0, signature),  # Function
        (248, label),  # Label
        (253,),  # Return
        (56,),  # FunctionEnd
    ]
    words = [0x07230203, 0x10000, 0, label + 1, 0]
    for opcode, *operands in instructions:
        words += [(1 + len(operands)) << 16 | opcode, *operands]
    return struct.pack(f"{len(words)}I", *words)


def with_pointers(kind, *fields):
    """A structure whose fields after `pNext` each take 64 bits. Bytes stand for their address."""
    values = [
        cast(c_char_p(field), c_void_p).value if isinstance(field, bytes) else field for field in fields
    ]
    return (c_uint64 * 16)(kind, 0, *values)


class Stream:
    """Runs one command at a time, and keeps the device's times."""

    def __init__(self, gpu, is_immediate):
        self.gpu, self.queue, self.took_ns = gpu, None, {}
        place, engine = (gpu.context, gpu.device), structure(COMMAND_QUEUE_DESC, 0, 0, 0, ASYNCHRONOUS)
        if is_immediate:
            self.list = gpu.create("zeCommandListCreateImmediate", *place, engine)
        else:
            self.list = gpu.create("zeCommandListCreate", *place, structure(COMMAND_LIST_DESC))
            self.queue = gpu.create("zeCommandQueueCreate", *place, engine)
        timed = structure(EVENT_POOL_DESC, HOST_VISIBLE | KERNEL_TIMESTAMP, 1)
        pool = gpu.create("zeEventPoolCreate", gpu.context, timed, 0, None)
        self.event = gpu.create("zeEventCreate", pool, structure(EVENT_DESC, 0, SCOPE_HOST, SCOPE_HOST))
        gpu.call("zeDeviceGetProperties", gpu.device, properties := structure(DEVICE_PROPERTIES))
        self.tick_ns, _, self.bits = struct.unpack_from("QII", properties, TIMER_RESOLUTION_OFFSET)

    def run(self, kind, function, *arguments):
        call = self.gpu.call
        call(function, self.list, *arguments, self.event, 0, None)
        if self.queue:
            call("zeCommandListClose", self.list)
            call("zeCommandQueueExecuteCommandLists", self.queue, 1, (c_void_p * 1)(self.list), None)
            call("zeCommandQueueSynchronize", self.queue, FOREVER)
        call("zeEventHostSynchronize", self.event, FOREVER)
        call("zeEventQueryKernelTimestamp", self.event, ticks := (c_uint64 * 4)())
        self.took_ns.setdefault(kind, []).append((ticks[1] - ticks[0]) % 2**self.bits * self.tick_ns)
        call("zeEventHostReset", self.event)
        if self.queue:
            call("zeCommandListReset", self.list)

    def copy(self, target, source):
        ends = (c_void_p(array.ctypes.data) for array in (target, source))
        self.run("copy", "zeCommandListAppendMemoryCopy", *ends, c_size_t(source.nbytes))


def main(lists, send, steps):
    world, code = MPI.COMM_WORLD, empty_kernel()
    gpu = open_gpu(world.Split_type(MPI.COMM_TYPE_SHARED).rank, True)
    described = with_pointers(MODULE_DESC, 0, len(code), code)
    gpu.call("zeModuleCreate", gpu.context, gpu.device, described, made := (c_void_p * 1)(), None)
    kernel = gpu.create("zeKernelCreate", c_void_p(made[0]), with_pointers(KERNEL_DESC, 0, KERNEL))
    gpu.call("zeKernelSetGroupSize", kernel, 32, 1, 1)
    stream, peer = Stream(gpu, lists == "immediate"), world.size - 1 - world.rank
    values = np.full(BYTES, 1 + world.rank, np.uint8)
    own, ghost, outgoing, incoming = (gpu.place(values, kind) for kind in ("device", "device", send, send))
    for _ in range(int(steps)):
        stream.run("kernel", "zeCommandListAppendLaunchKernel", kernel, (c_uint32 * 3)(GROUPS, 1, 1))
        stream.copy(outgoing, own)
        MPI.Request.Waitall([world.Irecv(incoming, peer), world.Isend(outgoing, peer)])
        stream.copy(ghost, incoming)
    assert (gpu.fetch(ghost) == 1 + peer).all()
    if world.rank == 0:
        print(json.dumps(stream.took_ns))


if __name__ == "__main__":
    main(*sys.argv[1:])
