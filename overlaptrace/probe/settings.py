"""MPI settings: those worth trying, those that the user asks for, and those already in force."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from overlaptrace.errors import OverlaptraceError


@dataclass(frozen=True)
class Setting:
    variables: Mapping[str, str]
    purpose: str = ""
    scope: str | None = None  # the only scope that it can affect


_THREAD, _COPY, _EAGER, _ALGORITHM = "progress thread", "single-copy", "eager limit", "collective algorithm"


def _mpich_allreduce(algorithm: str) -> Setting:
    variables = {
        "MPIR_CVAR_ALLREDUCE_INTRA_ALGORITHM": algorithm,
        "MPIR_CVAR_IALLREDUCE_INTRA_ALGORITHM": f"sched_{algorithm}",
        # Otherwise the device picks its own algorithm.
        "MPIR_CVAR_DEVICE_COLLECTIVES": "none",
    }
    return Setting(variables, _ALGORITHM)


def _open_mpi_allreduce(algorithm: str) -> Setting:
    variables = {
        "OMPI_MCA_coll_tuned_allreduce_algorithm": algorithm,
        "OMPI_MCA_coll_libnbc_iallreduce_algorithm": algorithm,
        "OMPI_MCA_coll_tuned_use_dynamic_rules": "1",
    }
    return Setting(variables, _ALGORITHM)


def _intel_allreduce(number: str) -> Setting:
    return Setting({"I_MPI_ADJUST_ALLREDUCE": number, "I_MPI_ADJUST_IALLREDUCE": number}, _ALGORITHM)


def _mvapich(prefix: str) -> tuple[Setting, ...]:
    return (
        Setting({f"{prefix}_SMP_USE_CMA": "0"}, _COPY, "intra-node"),
        Setting({f"{prefix}_SMP_EAGERSIZE": "65536"}, _EAGER, "intra-node"),
        Setting({f"{prefix}_IBA_EAGER_THRESHOLD": "65536"}, _EAGER, "inter-node"),
    )


# MPICH 5.0 does not start with cells of 32 KiB or more.
_MPICH_LARGER_CELLS = {
    "MPIR_CVAR_CH4_SHM_POSIX_IQUEUE_CELL_SIZE": "16384",
    "MPIR_CVAR_CH4_IPC_CMA_P2P_THRESHOLD": "16384",
}
# Under UCX, Open MPI's own settings for single copies change nothing.
_UCX_COPIES_TWICE = {"UCX_TLS": "^cma,xpmem,knem"}
_OPEN_MPI = (
    Setting({"OMPI_MCA_btl_tcp_progress_thread": "1"}, _THREAD, "inter-node"),
    Setting({"OMPI_MCA_btl_tcp_eager_limit": "1048576"}, _EAGER, "inter-node"),
    # Open MPI 5 still answers to the old name of its shared-memory transport.
    Setting({"OMPI_MCA_btl_vader_eager_limit": "32768"}, _EAGER, "intra-node"),
    Setting({"UCX_RNDV_THRESH": "1048576"}, _EAGER),
    _open_mpi_allreduce("ring"),
    _open_mpi_allreduce("recursive_doubling"),
)

_MPICH = (
    Setting({"MPIR_CVAR_CH4_CMA_ENABLE": "0", "MPIR_CVAR_CH4_XPMEM_ENABLE": "0"}, _COPY, "intra-node"),
    Setting(_MPICH_LARGER_CELLS, _EAGER, "intra-node"),
    Setting({"MPIR_CVAR_CH4_OFI_EAGER_THRESHOLD": "65536"}, _EAGER, "inter-node"),
    _mpich_allreduce("recursive_doubling"),
    _mpich_allreduce("reduce_scatter_allgather"),
)

# A pattern for the library's version text -> its settings. The first match counts.
KNOWN: dict[str, tuple[Setting, ...]] = {
    r"Intel": (
        Setting({"I_MPI_ASYNC_PROGRESS": "1"}, _THREAD),
        Setting({"I_MPI_SHM_HEAP": "1"}, _COPY, "intra-node"),
        Setting({"FI_OFI_RXM_BUFFER_SIZE": "65536"}, _EAGER, "inter-node"),
        _intel_allreduce("1"),
        _intel_allreduce("2"),
    ),
    r"Open MPI v[1-4]\.": (
        Setting(
            {"OMPI_MCA_btl_vader_single_copy_mechanism": "none"} | _UCX_COPIES_TWICE, _COPY, "intra-node"
        ),
        *_OPEN_MPI,
    ),
    r"Open MPI": (
        Setting({"OMPI_MCA_smsc": "^cma,xpmem,knem"} | _UCX_COPIES_TWICE, _COPY, "intra-node"),
        *_OPEN_MPI,
    ),
    r"(?i)Cray": (
        Setting({"MPICH_ASYNC_PROGRESS": "1"}, _THREAD),
        Setting({"MPICH_SMP_SINGLE_COPY_MODE": "NONE"}, _COPY, "intra-node"),
        Setting({"MPICH_SMP_SINGLE_COPY_SIZE": "65536"}, _EAGER, "intra-node"),
        Setting({"FI_CXI_RDZV_THRESHOLD": "65536"}, _EAGER, "inter-node"),
    ),
    r"MVAPICH2?\D*2\.": (
        Setting({"MV2_ASYNC_PROGRESS": "1", "MV2_ENABLE_AFFINITY": "0"}, _THREAD),
        *_mvapich("MV2"),
    ),
    r"MVAPICH2?\D*3\.": (Setting({"MPIR_CVAR_ASYNC_PROGRESS": "1"}, _THREAD), *_mvapich("MVP")),
    r"MVAPICH": (Setting({"MVP_ASYNC_PROGRESS": "1"}, _THREAD), *_MPICH),
    r"MPICH": (Setting({"MPIR_CVAR_ASYNC_PROGRESS": "1"}, _THREAD), *_MPICH),
}

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_UNESCAPED_COMMA = re.compile(r"(?<!\\),")
_MPI_VARIABLE = re.compile(
    r"(MPIR_CVAR|MPICH|OMPI_MCA|PRTE_MCA|I_MPI|MV2|MVP|UCX|FI|PSM2|PSM3|MPI4PY)_\w+"
    r"|LD_PRELOAD|CUDA_VISIBLE_DEVICES"
)
_SECRET = re.compile(r"KEY|TOKEN|SECRET|PASSW|COOKIE|precondition", re.IGNORECASE)


def known_for(mpi: str, scopes: Collection[str]) -> list[Setting]:
    for pattern, settings in KNOWN.items():
        if re.search(pattern, mpi):
            return [setting for setting in settings if setting.scope in (None, *scopes)]
    raise OverlaptraceError(f"no settings are known for {mpi}; name your own with --try NAME=VALUE")


def parse_try(text: str) -> list[Setting]:
    """NAME=A,B gives one setting for each value. A comma inside a value is written with a backslash."""
    name, equals, values = text.partition("=")
    if not equals or not _NAME.fullmatch(name):
        raise OverlaptraceError(
            f"cannot read --try {text!r}: expected NAME=VALUE[,VALUE...], such as MPIR_CVAR_ASYNC_PROGRESS=1"
        )
    return [Setting({name: value.replace("\\,", ",")}) for value in _UNESCAPED_COMMA.split(values)]


def in_force(environment: Mapping[str, str]) -> dict[str, str]:
    """Only variables that steer MPI, since a probe's results are posted in bug reports."""
    return {
        name: value
        for name, value in sorted(environment.items())
        if _MPI_VARIABLE.fullmatch(name) and not _SECRET.search(name)
    }
