"""The names of what the probe can test."""

MEMORY_KINDS = ("host", "pinned", "device", "managed")
GPU_VENDORS = ("cuda", "hip", "level-zero", "opencl")
GPU_VARIABLE = "OVERLAPTRACE_PROBE_GPU"  # tells the ranks which was asked for

POINT_TO_POINT = ("send", "sendrecv", "isend", "persistent", "partitioned")
BLOCKING_COLLECTIVES = (
    "bcast",
    "reduce",
    "allreduce",
    "gather",
    "scatter",
    "allgather",
    "alltoall",
    "alltoallv",
    "reduce_scatter_block",
    "scan",
)
NONBLOCKING_COLLECTIVES = tuple(f"i{name}" for name in BLOCKING_COLLECTIVES)
ONE_SIDED = ("put", "get", "accumulate")
OPERATIONS = (*POINT_TO_POINT, *BLOCKING_COLLECTIVES, *NONBLOCKING_COLLECTIVES, *ONE_SIDED)

# Measured beside work.
PROGRESS_OPERATIONS = (
    "isend",
    "persistent",
    "partitioned",
    "ibcast",
    "ireduce",
    "iallreduce",
    "iallgather",
    "ialltoall",
)
# Only timed, so that their algorithms can be ranked.
TIMED_COLLECTIVES = ("bcast", "reduce", "allreduce", "allgather", "alltoall")
