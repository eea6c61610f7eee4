#include "gpu/backend.h"

#include "core/clock.h"
#include "core/system.h"
#include "gpu/caller.h"
#include "gpu/journal.h"
#include "trace/thread.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

atomic_uint sources_in_use;

static struct {
    int (*_Atomic read_clock)(uint64_t *);
    void (*_Atomic collect)(bool last);
} started[GPU_SOURCES];

static void sample_clock(enum gpu_source source)
{
    struct gpu_record best = {.end = UINT64_MAX};
    for (int try = 0; started[source].read_clock && try < 3; try++) {
        struct gpu_record sample = {.kind = GPU_CLOCK, .small = source, .start = clock_ns(CLOCK_MONOTONIC)};
        bool failed = started[source].read_clock(&sample.first);
        sample.end = clock_ns(CLOCK_MONOTONIC);
        if (!failed && sample.end - sample.start < best.end - best.start)
            best = sample;
    }
    if (best.kind)
        journal_put(best);
}

static void collect_from(enum gpu_source source, bool last)
{
    if (started[source].collect)
        started[source].collect(last);
    sample_clock(source);
}

void backend_started(enum gpu_source source, uint64_t version, int (*read_clock)(uint64_t *),
                     void (*collect)(bool last))
{
    sources_in_use |= 1u << source;
    started[source].read_clock = read_clock;
    started[source].collect = collect;
    journal_put(
        (struct gpu_record){.kind = GPU_STARTED, .flags = !read_clock, .small = source, .first = version});
    sample_clock(source);
    journal_collect_from(source, collect_from);
}

void backend_gives_up(enum gpu_source source, const char *problem)
{
    sources_in_use |= 1u << source;
    warn_once("GPU data will be absent: %s. MPI is still traced.", problem);
    journal_put((struct gpu_record){.kind = GPU_PROBLEM, .small = source, .name = journal_text(problem)});
}

uint32_t new_correlation(void)
{
    static _Atomic uint32_t correlations;
    return ++correlations;
}

struct gpu_record host_call_begin(enum gpu_source source, enum gpu_call_kind kind, const char *function)
{
    int programs_errno = errno;
    bool in_mpi = this_thread && this_thread->open_call;
    struct gpu_record call = {.kind = GPU_HOST_CALL,
                              .flags = kind | (in_mpi ? CALL_IN_MPI : 0),
                              .small = source,
                              .correlation = new_correlation(),
                              .name = journal_text(function),
                              .site = kind >= CALL_DEVICE_SYNC && !in_mpi ? caller_site() : 0,
                              .stream = GPU_NO_STREAM,
                              .other = (uint32_t)syscall(SYS_gettid)};
    errno = programs_errno;
    call.start = clock_ns(CLOCK_MONOTONIC);
    return call;
}

void host_call_end(struct gpu_record call)
{
    int programs_errno = errno;
    call.end = clock_ns(CLOCK_MONOTONIC);
    journal_put(call);
    errno = programs_errno;
}
