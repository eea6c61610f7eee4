#include "gpu/level_zero/pti.h"

#include "core/system.h"
#include "gpu/backend.h"
#include "gpu/journal.h"
#include "gpu/level_zero/abi.h"
#include "gpu/level_zero/loader.h"
#include "gpu/level_zero/pti_load.h"
#include "gpu/level_zero/submissions.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

/* A flush is not safe while the program's threads add records, so PTI is left to hand back each buffer when
 * it is full. Small ones lose little in a crash. */
enum { BUFFER_BYTES = 4096 };

static struct pti pti;
static const char *_Atomic postponed_problem;

static void provide(uint8_t **buffer, size_t *size)
{
    *buffer = malloc(BUFFER_BYTES);
    *size = *buffer ? BUFFER_BYTES : 0;
}

static void take_kernel(const struct pti_kernel *kernel)
{
    submissions_report((struct gpu_record){.kind = GPU_KERNEL, .name = journal_text(kernel->name)},
                       kernel->queue, kernel->thread, kernel->operation, kernel->times);
}

static void take_transfer(enum gpu_kind kind, enum gpu_direction direction, word queue,
                          const struct pti_transfer *transfer)
{
    submissions_report((struct gpu_record){.kind = kind, .flags = direction, .first = transfer->bytes}, queue,
                       transfer->thread, transfer->operation, transfer->times);
}

static void take_copy(const struct pti_copy *copy)
{
    static const enum gpu_direction directions[2][2] = {{COPY_ON_HOST, COPY_TO_DEVICE},
                                                        {COPY_TO_HOST, COPY_ON_DEVICES}};
    take_transfer(GPU_COPY, directions[copy->source_memory >= PTI_DEVICE][copy->target_memory >= PTI_DEVICE],
                  copy->queue, copy->kind == VIEW_PEER_COPY ? &copy->peer_transfer : &copy->transfer);
}

static void take_fill(const struct pti_fill *fill)
{
    take_transfer(GPU_MEMSET, COPY_UNKNOWN, fill->queue, &fill->transfer);
}

/* On a thread of PTI's. */
static void take(uint8_t *buffer, size_t size, size_t used)
{
    (void)size;
    for (void *record = NULL;
         used && journal_is_recording() && !pti.ViewGetNextRecord(buffer, used, &record);)
        switch (*(const uint32_t *)record) {
        case VIEW_KERNEL: take_kernel(record); break;
        case VIEW_COPY:
        case VIEW_PEER_COPY: take_copy(record); break;
        case VIEW_FILL: take_fill(record); break;
        }
    free(buffer);
}

static void collect(bool last)
{
    if (!last)
        return;
    pti.FlushAllViews();
    if (!submissions_settle())
        backend_gives_up(
            SOURCE_LEVEL_ZERO,
            "PTI gave no times for much of the GPU's work; run without any other profiler, and wait "
            "for a command list before running it again");
}

static uint64_t timestamp(void) { return pti_now(); }

static int read_clock(uint64_t *now)
{
    *now = pti_now();
    return 0;
}

/* PTI makes these calls too, and aborts the process unless they give it a driver. */
static bool has_driver(void)
{
    int (*init)(uint32_t) = loader_function("zeInit");
    int (*get)(uint32_t *, word *) = loader_function("zeDriverGet");
    int (*get_version)(word, uint32_t *) = loader_function("zeDriverGetApiVersion");
    uint32_t count = 1, version = 0;
    word driver = 0;
    return init && get && get_version && !init(ZE_INIT_FLAG_GPU_ONLY) && !get(&count, &driver) && count &&
           !get_version(driver, &version) && version >= ZE_API_VERSION_1_3;
}

static int enable(void)
{
    static const int kinds[] = {VIEW_KERNEL, VIEW_COPY, VIEW_FILL, VIEW_PEER_COPY};
    int error = pti.ViewSetCallbacks(provide, take) ?: pti.ViewSetTimestampCallback(timestamp);
    for (size_t i = 0; !error && i < LENGTH(kinds); i++)
        error = pti.ViewEnable(kinds[i]);
    return error;
}

static const char *load_and_enable(void)
{
    const char *problem = pti_load(&pti);
    if (problem)
        return problem;
    int error = submissions_start() ? enable() : -1;
    if (error) {
        static char text[160];
        snprintf(text, sizeof text, "PTI did not start (error %d); `overlaptrace doctor` may say why", error);
        return text;
    }
    backend_started(SOURCE_LEVEL_ZERO, pti.version, read_clock, collect);
    return NULL;
}

/* As it loads, PTI sets these to have SYCL and oneCCL report to it, which would slow them for nothing. */
static const char *with_environment_kept(const char *(*run)(void))
{
    static const char *const names[] = {"XPTI_SUBSCRIBERS", "XPTI_FRAMEWORK_DISPATCHER", "XPTI_TRACE_ENABLE",
                                        "UR_ENABLE_LAYERS", "INTEL_LIBITTNOTIFY64"};
    const char *before[LENGTH(names)]; /* glibc never frees a value */
    for (size_t i = 0; i < LENGTH(names); i++)
        before[i] = getenv(names[i]);
    const char *result = run();
    for (size_t i = 0; i < LENGTH(names); i++)
        if (getenv(names[i]) != before[i])
            (void)(before[i] ? setenv(names[i], before[i], 1) : unsetenv(names[i]));
    return result;
}

static void start(void)
{
    if (!(postponed_problem = pti_refusal()) && !has_driver())
        postponed_problem = "PTI needs a GPU driver of Level Zero 1.3 or later, and there is none";
    if (postponed_problem)
        return;
    /* PTI's thread is not the program's, and must get none of its signals. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool made_foreign = makes_foreign_threads;
    makes_foreign_threads = true;
    postponed_problem = with_environment_kept(load_and_enable);
    makes_foreign_threads = made_foreign;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void pti_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
}

void pti_expect_work(void)
{
    const char *problem = PEEK(postponed_problem) ? atomic_exchange(&postponed_problem, NULL) : NULL;
    if (problem)
        backend_gives_up(SOURCE_LEVEL_ZERO, problem);
}
