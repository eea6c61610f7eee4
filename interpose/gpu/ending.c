#include "gpu/ending.h"

#include "core/clock.h"
#include "gpu/backend.h"
#include "gpu/journal.h"
#include "gpu/runtimes.h"

#include <errno.h>

/* Most runtimes load a library as they start. For the others, the back ends are asked this often. */
enum { ASK_EVERY_NS = 1000000000 };

void gpu_take_stock(struct log *log, uint64_t now)
{
    static _Atomic uint64_t next_tick;
    static atomic_bool has_said;
    bool has_news = runtimes_notice();
    if (likely(!PEEK(gpu_runtimes)) || PEEK(has_said) || (!has_news && now < PEEK(next_tick)))
        return;
    int programs_errno = errno;
    next_tick = now + clock_ticks_in(ASK_EVERY_NS);
    const char *problem = runtimes_unrecorded();
    if (problem && !atomic_exchange(&has_said, true))
        log_fact(log, "gpu_early_problem=%s", problem);
    errno = programs_errno;
}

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
