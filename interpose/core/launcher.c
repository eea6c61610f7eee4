#include "core/launcher.h"

#include "core/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int first_number(const char *const *names, int otherwise)
{
    for (; *names; names++) {
        const char *text = getenv(*names);
        if (text && *text)
            return atoi(text);
    }
    return otherwise;
}

int overlaptrace_launcher_rank(void)
{
    /* Slurm comes last: under mpiexec its variables describe the launcher's own daemons. */
    return first_number((const char *[]){"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "PALS_RANKID",
                                         "ALPS_APP_PE", "FLUX_TASK_RANK", "SLURM_PROCID", NULL},
                        -1);
}

int launcher_size(void)
{
    return first_number(
        (const char *[]){"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "FLUX_JOB_SIZE", "SLURM_STEP_NUM_TASKS", NULL},
        0);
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
