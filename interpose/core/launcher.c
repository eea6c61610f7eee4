#include "core/launcher.h"

#include "core/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Slurm comes last: under another launcher its variables describe that one's daemons. */
static const struct launcher {
    const char *rank, *size;
} launchers[] = {
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"PMI_RANK", "PMI_SIZE"},
    {"PMIX_RANK", NULL},
    {"PALS_RANKID", NULL},
    {"ALPS_APP_PE", NULL},
    {"FLUX_TASK_RANK", "FLUX_JOB_SIZE"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
};

static int number_in(const char *variable)
{
    const char *text = variable ? getenv(variable) : NULL;
    return text && *text ? atoi(text) : -1;
}

const char *overlaptrace_launcher_variable(void)
{
    for (size_t i = 0; i < LENGTH(launchers); i++)
        if (number_in(launchers[i].rank) >= 0)
            return launchers[i].rank;
    return NULL;
}

int overlaptrace_launcher_rank(void) { return number_in(overlaptrace_launcher_variable()); }

/* Slurm and Flux set PMIx's rank beside their own, and only their own size. */
int overlaptrace_launcher_size(void)
{
    int rank = overlaptrace_launcher_rank();
    for (size_t i = 0; i < LENGTH(launchers); i++)
        if (number_in(launchers[i].rank) == rank && number_in(launchers[i].size) > 0)
            return number_in(launchers[i].size);
    return 0;
}

static pid_t parent_of(pid_t process)
{
    char path[64], stat[512];
    snprintf(path, sizeof path, "/proc/%d/stat", process);
    read_small_file(path, stat, sizeof stat);
    const char *after_name = strrchr(stat, ')');
    return after_name && strlen(after_name) > 4 ? atoi(after_name + 4) : 0;
}

/* MPICH's Hydra names the job in no variable, but its proxies all get the same address and group. */
static uint64_t hydra_world(void)
{
    pid_t ancestor = getppid();
    for (int height = 0; height < 16 && ancestor > 0; height++, ancestor = parent_of(ancestor)) {
        char path[64], words[2048];
        snprintf(path, sizeof path, "/proc/%d/cmdline", ancestor);
        const char *end = words + read_small_file(path, words, sizeof words);
        if (!strstr(words, "hydra_pmi_proxy"))
            continue;
        uint64_t hash = HASH_START;
        for (const char *at = words, *next; (next = at + strlen(at) + 1) < end; at = next)
            if (!strcmp(at, "--control-port") || !strcmp(at, "--pgid"))
                hash = hash_text(hash, next);
        /* A proxy may start spawned worlds too, under the group that it was started for. */
        return hash == HASH_START ? 0 : getenv("PMI_SPAWNED") ? hash_text(hash, "spawned") : hash;
    }
    return 0;
}

uint64_t overlaptrace_launcher_world(void)
{
    /* The first variable of each row that is set names the job; the second refines it. */
    static const char *const names[][2] = {
        {"I_MPI_HYDRA_UUID", "HYDRA_BSTRAP_PGID"},
        {"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"},
        {"PALS_APID", "PALS_APID"},
        {"ALPS_APP_ID", "ALPS_APP_ID"},
        {"FLUX_JOB_ID", "FLUX_JOB_ID"},
        {"SLURM_STEP_ID", "SLURM_JOB_ID"},
    };
    uint64_t hydra = getenv("PMI_RANK") ? hydra_world() : 0;
    for (size_t row = 0; row < LENGTH(names) && !hydra; row++) {
        const char *job = getenv(names[row][0]), *more = getenv(names[row][1]);
        if (job)
            return hash_text(hash_text(hash_text(HASH_START, job), "/"), more ? more : "");
    }
    return hydra;
}
