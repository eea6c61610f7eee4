#include "gpu/ending.h"

#include "gpu/backend.h"
#include "gpu/journal.h"
#include "gpu/runtimes.h"

void gpu_mpi_ended(struct log *log)
{
    const char *problem = runtimes_unrecorded();
    if (problem)
        log_fact(log, "gpu_problem=%s", problem);
    if (!journal_is_open())
        return;
    journal_flush(true);
    log_fact(log, "gpu_file=%s", sources_in_use ? "work" : "ranges");
    /* Its last record tells a whole file from one that was cut off. */
    journal_put((struct gpu_record){.kind = GPU_MPI_ENDED});
    journal_flush(false);
    journal_mpi_ended();
}
