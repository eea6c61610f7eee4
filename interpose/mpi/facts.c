#include "mpi/facts.h"

#include "core/settings.h"
#include "core/system.h"
#include "pmpi/abi.h"
#include "pmpi/library.h"
#include "wire/interfaces.h"
#include "wire/wire.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Users mail traces around, so of the environment only these are kept. */
static const char *const known_settings[] = {
    "MPIR_CVAR_ASYNC_PROGRESS",
    "MPICH_ASYNC_PROGRESS",
    "MPIR_CVAR_CH4_CMA_ENABLE",
    "MPIR_CVAR_CH4_XPMEM_ENABLE",
    "MPIR_CVAR_CH4_NETMOD",
    "MPIR_CVAR_NOLOCAL",
    "MPIR_CVAR_ENABLE_GPU",
    "MPIR_CVAR_CH4_OFI_EAGER_MAX_MSG_SIZE",
    "MPIR_CVAR_CH4_IPC_CMA_P2P_THRESHOLD",
    "MPICH_GPU_SUPPORT_ENABLED",
    "MPICH_SMP_SINGLE_COPY_MODE",
    "I_MPI_ASYNC_PROGRESS",
    "I_MPI_FABRICS",
    "I_MPI_OFI_PROVIDER",
    "I_MPI_SHM",
    "I_MPI_OFFLOAD",
    "MV2_USE_CUDA",
    "MV2_ASYNC_PROGRESS",
    "MV2_ENABLE_AFFINITY",
    "MV2_SMP_USE_CMA",
    "MVP_ASYNC_PROGRESS",
    "MVP_SMP_USE_CMA",
    "OMPI_MCA_pml",
    "OMPI_MCA_btl",
    "OMPI_MCA_mtl",
    "OMPI_MCA_smsc",
    "OMPI_MCA_coll",
    "OMPI_MCA_btl_vader_single_copy_mechanism",
    "OMPI_MCA_btl_tcp_progress_thread",
    "OMPI_MCA_btl_sm_eager_limit",
    "OMPI_MCA_btl_tcp_eager_limit",
    "OMPI_MCA_opal_cuda_support",
    "FI_PROVIDER",
    "UCX_TLS",
    "UCX_RNDV_THRESH",
    "UCX_RNDV_SCHEME",
    "OMP_NUM_THREADS",
    "CUDA_VISIBLE_DEVICES",
    "CUDA_LAUNCH_BLOCKING",
    "CUDA_DEVICE_MAX_CONNECTIONS",
    "ROCR_VISIBLE_DEVICES",
    "ZE_AFFINITY_MASK",
};

/* With the pid, this tells a reader on the same host whether the process is still alive. */
static void note_start_time(struct log *log)
{
    char stat[1024];
    read_small_file("/proc/self/stat", stat, sizeof stat);
    const char *field = strrchr(stat, ')');
    for (int skip = 0; field && skip < 20; skip++)
        field = strchr(field + 1, ' ');
    if (field)
        log_fact(log, "started=%llu", strtoull(field, NULL, 10));
}

/* The program's name, and an interpreter's script. Other arguments may be secrets. */
static void note_program(struct log *log)
{
    char words[4096];
    const char *end = words + read_small_file("/proc/self/cmdline", words, sizeof words), *script = NULL;
    for (const char *at = words; at < end && !script; at += strlen(at) + 1)
        if (strlen(at) > 3 && !strcmp(at + strlen(at) - 3, ".py"))
            script = basename(at);
    log_fact(log, "program=%s", script ? script : program_invocation_short_name);
}

void facts_of_process(struct log *log)
{
    static const char *const watch_modes[] = {"off", "read", "mark"};
    log_fact(log, "watch=%s", watch_modes[settings.watch]);
    log_fact(log, "abi=%s", abi.name);
    note_program(log);
    note_start_time(log);
    for (size_t i = 0; i < LENGTH(known_settings); i++) {
        const char *value = getenv(known_settings[i]);
        if (value)
            log_fact(log, "env.%s=%s", known_settings[i], value);
    }
}

static bool has_rdma_device_open(void)
{
    DIR *descriptors = opendir("/proc/self/fd");
    bool found = false;
    for (struct dirent *entry; descriptors && !found && (entry = readdir(descriptors));) {
        char target[64] = "";
        if (readlinkat(dirfd(descriptors), entry->d_name, target, sizeof target - 1) > 0)
            found = !strncmp(target, "/dev/infiniband/uverbs", 22) || !strncmp(target, "/dev/cxi", 8) ||
                    !strncmp(target, "/dev/hfi1", 9) || !strncmp(target, "/dev/kgni", 9);
    }
    if (descriptors)
        closedir(descriptors);
    return found;
}

/* Open MPI's point-to-point layer, such as ob1 or ucx, or MPICH's device, such as ch4:ofi. */
static void note_transport(struct log *log, const char *version)
{
    enum { NAME_IN_A_COMPONENT = 84, LONGEST_NAME = 64 }; /* since Open MPI 2 */
    const char *device = strstr(version, "Device:");
    const char *layer = abi.family == ABI_OPEN_MPI ? library_symbol("mca_pml_base_selected_component") : NULL;
    if (layer)
        log_fact(log, "transport=%.*s", LONGEST_NAME, layer + NAME_IN_A_COMPONENT);
    else if (device)
        log_fact(log, "transport=%.*s", (int)strcspn(device + 7, "\n"), device + 7);
}

void facts_of_mpi(struct log *log)
{
    char version[8192 + 1] = ""; /* the largest MPI_MAX_LIBRARY_VERSION_STRING of the three ABIs */
    int length;
    if (HAS_PMPI(Get_library_version))
        PMPI(Get_library_version, version, &length);
    log_fact(log, "mpi=%.*s", (int)strcspn(version, "\n"), version);
    note_transport(log, version);
    bool has_rdma = has_rdma_device_open();
    log_fact(log, "rdma=%d", has_rdma);
    fact_of_rdma_ports(log);
    if (has_rdma)
        wire_forgo();
}

void fact_of_starvation(struct log *log, const char *moment)
{
    char text[96];
    long long running_ns, queued_ns;
    read_small_file("/proc/thread-self/schedstat", text, sizeof text);
    /* A kernel that keeps no such figures gives zeros. */
    if (sscanf(text, "%lld %lld", &running_ns, &queued_ns) == 2 && running_ns > 0)
        log_fact(log, "starved_at_%s=%lld", moment, queued_ns);
}
