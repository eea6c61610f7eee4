"""The settings that each MPI has: the one table behind the report's remedies, `probe` and `tune`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from overlaptrace.errors import OverlaptraceError


@dataclass(frozen=True)
class Setting:
    variables: Mapping[str, str]
    purpose: str = ""
    scope: str | None = None  # the only scope that it can affect


THREAD, COPY, EAGER, ALGORITHM = "progress thread", "single-copy", "eager limit", "collective algorithm"


def _mpich_allreduce(algorithm: str) -> Setting:
    variables = {
        "MPIR_CVAR_ALLREDUCE_INTRA_ALGORITHM": algorithm,
        "MPIR_CVAR_IALLREDUCE_INTRA_ALGORITHM": f"sched_{algorithm}",
        # Otherwise the device picks its own algorithm.
        "MPIR_CVAR_DEVICE_COLLECTIVES": "none",
    }
    return Setting(variables, ALGORITHM)


def _open_mpi_allreduce(algorithm: str) -> Setting:
    variables = {
        "OMPI_MCA_coll_tuned_allreduce_algorithm": algorithm,
        "OMPI_MCA_coll_libnbc_iallreduce_algorithm": algorithm,
        "OMPI_MCA_coll_tuned_use_dynamic_rules": "1",
    }
    return Setting(variables, ALGORITHM)


def _intel_allreduce(number: str) -> Setting:
    return Setting({"I_MPI_ADJUST_ALLREDUCE": number, "I_MPI_ADJUST_IALLREDUCE": number}, ALGORITHM)


def _mvapich(prefix: str) -> tuple[Setting, ...]:
    return (
        Setting({f"{prefix}_SMP_USE_CMA": "0"}, COPY, "intra-node"),
        Setting({f"{prefix}_SMP_EAGERSIZE": "65536"}, EAGER, "intra-node"),
        Setting({f"{prefix}_IBA_EAGER_THRESHOLD": "65536"}, EAGER, "inter-node"),
    )


# MPICH 5.0 does not start with cells of 32 KiB or more.
_MPICH_LARGER_CELLS = {
    "MPIR_CVAR_CH4_SHM_POSIX_IQUEUE_CELL_SIZE": "16384",
    "MPIR_CVAR_CH4_IPC_CMA_P2P_THRESHOLD": "16384",
}
# Under UCX, Open MPI's own settings for single copies change nothing.
_UCX_COPIES_TWICE = {"UCX_TLS": "^cma,xpmem,knem"}
_UCX_EAGER = Setting({"UCX_RNDV_THRESH": "1048576"}, EAGER)
_OPEN_MPI = (
    Setting({"OMPI_MCA_btl_tcp_progress_thread": "1"}, THREAD, "inter-node"),
    Setting({"OMPI_MCA_btl_tcp_eager_limit": "1048576"}, EAGER, "inter-node"),
    # Open MPI 5 still answers to the old name of its shared-memory transport.
    Setting({"OMPI_MCA_btl_vader_eager_limit": "32768"}, EAGER, "intra-node"),
    _UCX_EAGER,
    _open_mpi_allreduce("ring"),
    _open_mpi_allreduce("recursive_doubling"),
)

_MPICH = (
    Setting({"MPIR_CVAR_CH4_CMA_ENABLE": "0", "MPIR_CVAR_CH4_XPMEM_ENABLE": "0"}, COPY, "intra-node"),
    Setting(_MPICH_LARGER_CELLS, EAGER, "intra-node"),
    Setting({"MPIR_CVAR_CH4_OFI_EAGER_THRESHOLD": "65536"}, EAGER, "inter-node"),
    _mpich_allreduce("recursive_doubling"),
    _mpich_allreduce("reduce_scatter_allgather"),
)

# A pattern for the library's version text -> its settings. The first match counts.
_KNOWN: dict[str, tuple[Setting, ...]] = {
    r"Intel": (
        Setting({"I_MPI_ASYNC_PROGRESS": "1"}, THREAD),
        Setting({"I_MPI_SHM_HEAP": "1"}, COPY, "intra-node"),
        Setting({"FI_OFI_RXM_BUFFER_SIZE": "65536"}, EAGER, "inter-node"),
        _intel_allreduce("1"),
        _intel_allreduce("2"),
    ),
    r"Open MPI v[1-4]\.": (
        Setting({"OMPI_MCA_btl_vader_single_copy_mechanism": "none"} | _UCX_COPIES_TWICE, COPY, "intra-node"),
        *_OPEN_MPI,
    ),
    r"Open MPI": (
        Setting({"OMPI_MCA_smsc": "^cma,xpmem,knem"} | _UCX_COPIES_TWICE, COPY, "intra-node"),
        *_OPEN_MPI,
    ),
    r"(?i)Cray": (
        Setting({"MPICH_ASYNC_PROGRESS": "1"}, THREAD),
        Setting({"MPICH_SMP_SINGLE_COPY_MODE": "NONE"}, COPY, "intra-node"),
        Setting({"MPICH_SMP_SINGLE_COPY_SIZE": "65536"}, EAGER, "intra-node"),
        Setting({"FI_CXI_RDZV_THRESHOLD": "65536"}, EAGER, "inter-node"),
    ),
    r"MVAPICH2?\D*2\.": (
        Setting({"MV2_ASYNC_PROGRESS": "1", "MV2_ENABLE_AFFINITY": "0"}, THREAD),
        *_mvapich("MV2"),
    ),
    r"MVAPICH2?\D*3\.": (Setting({"MPIR_CVAR_ASYNC_PROGRESS": "1"}, THREAD), *_mvapich("MVP")),
    r"MVAPICH": (Setting({"MVP_ASYNC_PROGRESS": "1"}, THREAD), *_MPICH),
    # It has no single copy of its own to turn off.
    r"MPICH\D*(3|4\.[0-2])\.": (Setting({"MPIR_CVAR_ASYNC_PROGRESS": "1"}, THREAD), *_MPICH[1:]),
    r"MPICH": (Setting({"MPIR_CVAR_ASYNC_PROGRESS": "1"}, THREAD), *_MPICH),
}

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def _without_ucx(setting: Setting) -> Setting:
    return replace(
        setting, variables={k: v for k, v in setting.variables.items() if not k.startswith("UCX_")}
    )


def settings_of(mpi: str, transport: str = "") -> list[Setting]:
    """Given the library's version text. Without Trace.transport, those of every transport."""
    known = next((list(own) for pattern, own in _KNOWN.items() if re.search(pattern, mpi)), [])
    if not transport or not re.match(r"Open MPI|MPICH", mpi):
        return known
    if transport in ("ob1", "ch4:ofi") or transport.startswith("ch3"):
        return [own for own in map(_without_ucx, known) if own.variables]
    # Another layer moves the bytes. Of the progress threads, only MPICH's lies above it.
    above = [own for own in known if own.purpose in (THREAD, ALGORITHM) and own.scope is None]
    return above + [Setting(_UCX_COPIES_TWICE, COPY, "intra-node"), _UCX_EAGER] * transport.endswith("ucx")


def binding(mpi: str, to_cores: bool, under_slurm: bool = False) -> Setting:
    """Binds each rank to a core, or to nothing. An option on the launcher's command line overrides it."""
    policy = "core" if to_cores else "none"
    if under_slurm:
        variables = {"SLURM_CPU_BIND": "cores" if to_cores else "none"}
    elif "Open MPI" in mpi:
        older = re.search(r"v[1-4]\.", mpi)
        name = "OMPI_MCA_hwloc_base_binding_policy" if older else "PRTE_MCA_hwloc_default_binding_policy"
        variables = {name: policy}
    elif "Intel" in mpi:
        variables = {"I_MPI_PIN": str(int(to_cores))}
    else:
        variables = {"HYDRA_BINDING": policy}
    return Setting(variables, "binding")


def assignment(text: str) -> tuple[str, str]:
    """The name and the value of a --try."""
    name, equals, value = text.partition("=")
    if not equals or not _NAME.fullmatch(name):
        raise OverlaptraceError(
            f"cannot read --try {text!r}: expected NAME=VALUE, such as MPIR_CVAR_ASYNC_PROGRESS=1"
        )
    return name, value
