#include "gpu/cuda/cupti.h"

#include "core/system.h"
#include "gpu/backend.h"
#include "gpu/cuda/driver.h"
#include "gpu/journal.h"
#include "trace/call.h"

#include <errno.h>
#include <stdio.h>

static const char *_Atomic postponed_problem;

/* Without a context there is no work to miss. */
static void give_up_once_used(enum gpu_source source, bool last)
{
    (void)last;
    driver_look_for_context();
    const char *problem = cuda_is_mpis_alone ? NULL : atomic_exchange(&postponed_problem, NULL);
    if (problem)
        backend_gives_up(source, problem);
}

static void collect(bool last)
{
    uint64_t made = launches_made;
    cupti.ActivityFlushAll(last ? FLUSH_FORCED : 0);
    /* A profiler that starts later, as PyTorch's does, can take the records and leave us the callbacks.
     * A launch into a graph has no kernel, and one that the runtime makes for itself may have no call. */
    uint64_t reported = launches_reported > kernels_reported ? launches_reported : kernels_reported;
    if (last && !records_dropped && reported < made - made / 10)
        backend_gives_up(SOURCE_CUDA, "another profiler took CUPTI's records during the run; run without it");
}

static void mute(int (*enable)(uint32_t, uint8_t), uint32_t id)
{
    if (enable)
        enable(id, 0);
}

static int enable_activities(void)
{
    static const int kinds[] = {ACTIVITY_CONCURRENT_KERNEL, ACTIVITY_MEMCPY,
                                ACTIVITY_PEER_MEMCPY,       ACTIVITY_MEMSET,
                                ACTIVITY_RUNTIME,           ACTIVITY_DRIVER};
    for (size_t i = 0; i < LENGTH(kinds); i++) {
        int error = cupti.ActivityEnable(kinds[i]);
        if (error)
            return error;
    }
    /* The rest only adds detail, so it may fail. */
    cupti.ActivityEnable(ACTIVITY_SYNCHRONIZATION);
    if (cupti.ActivityEnableAllSyncRecords)
        cupti.ActivityEnableAllSyncRecords(0);
    /* In 12.8 and 12.9, event records are timed on the device, which can tie streams together. */
    if (cupti.version < VERSION_12_8 || cupti.version >= VERSION_13_0)
        cupti.ActivityEnable(ACTIVITY_CUDA_EVENT);
#define MUTE(domain, name, id)                                                                               \
    mute(DOMAIN_##domain == DOMAIN_DRIVER ? cupti.ActivityEnableDriverApi : cupti.ActivityEnableRuntimeApi,  \
         id);
    MUTED_CALLS(MUTE)
    return 0;
}

static const char *start(void)
{
    const char *problem = cupti_load();
    if (problem)
        return problem;
    void *subscriber;
    int error = cupti.Subscribe(&subscriber, callbacks_handle, NULL);
    if (error == PROFILER_TAKEN)
        return "CUPTI is taken by another profiler or a debugger; run without it";
    if (error || (error = cupti.SetThreadIdType(SYSTEM_THREAD_IDS)) ||
        (error = cupti.ActivityRegisterCallbacks(activities_provide, activities_take)) ||
        (error = enable_activities())) {
        static char text[160];
        snprintf(
            text, sizeof text,
            "CUPTI did not start (error %d); set OVERLAPTRACE_CUPTI to a libcupti no newer than the driver",
            error);
        return text;
    }
    callbacks_enable(subscriber);
    /* CUPTI's own clock is CLOCK_REALTIME. Giving it another can corrupt kernel times in some releases. */
    backend_started(SOURCE_CUDA, cupti.version, cupti.GetTimestamp, collect);
    return NULL;
}

int InitializeInjection(void)
{
    /* Not pthread_once: starting CUPTI may bring the driver back here on the same thread. */
    static atomic_bool begun;
    if (atomic_exchange(&begun, true) || !journal_open())
        return 1;
    int programs_errno = errno;
    driver_starting(inside_wrapper.stack || makes_foreign_threads);
    if ((postponed_problem = start())) {
        if (!cuda_is_mpis_alone)
            give_up_once_used(SOURCE_CUDA, false);
        journal_collect_from(SOURCE_CUDA, give_up_once_used);
    } else
        cuda_is_mpis_alone = false; /* the records will tell */
    errno = programs_errno;
    return 1;
}
