#include "gpu/ending.h"

#include "core/settings.h"
#include "gpu/journal.h"
#include "gpu/runtimes.h"

#include <stdlib.h>
#include <string.h>

static bool variable_has(const char *name, const char *part)
{
    const char *value = getenv(name);
    return value && strstr(value, part);
}

#define IF_UNUSED "; if the program computes on no GPU, set OVERLAPTRACE_GPU=unused"

static const char *unrecorded_gpu(void)
{
    runtimes_notice();
    if (settings.gpu_unused)
        return NULL;
    if (gpu_runtimes & RUNTIME_HIP)
        return "HIP is loaded, and work on AMD GPUs is not recorded" IF_UNUSED;
    if (gpu_runtimes & RUNTIME_LEVEL_ZERO)
        return "Level Zero is loaded, and work on Intel GPUs is not recorded" IF_UNUSED;
    if (!(gpu_runtimes & RUNTIME_CUDA) || cuda_started ||
        variable_has("CUDA_INJECTION64_PATH", "liboverlaptrace"))
        return NULL;
    if (variable_has("OVERLAPTRACE_GPU", "off"))
        return "OVERLAPTRACE_GPU is off";
    return "CUDA_INJECTION64_PATH is taken by another tool, or did not reach the rank; unset or forward it";
}

void gpu_mpi_ended(struct log *log)
{
    const char *problem = unrecorded_gpu();
    if (problem)
        log_fact(log, "gpu_problem=%s", problem);
    if (!journal_is_open())
        return;
    journal_flush(true);
    log_fact(log, "gpu_file=%s", cuda_started && !cuda_is_mpis_alone ? "work" : "ranges");
    /* Its last record tells a whole file from one that was cut off. */
    journal_put((struct gpu_record){.kind = GPU_MPI_ENDED});
    journal_flush(false);
    journal_mpi_ended();
}
