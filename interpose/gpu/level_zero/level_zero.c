#include "gpu/level_zero/level_zero.h"

#include "core/settings.h"
#include "gpu/backend.h"
#include "gpu/level_zero/allocations.h"
#include "gpu/level_zero/loader.h"
#include "gpu/level_zero/tracer.h"
#include "gpu/runtimes.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static const char *_Atomic problem;

static void start(void)
{
    const char *layer = getenv("ZE_ENABLE_TRACING_LAYER");
    if (!layer || strcmp(layer, "1"))
        problem = "ZE_ENABLE_TRACING_LAYER is not 1, or did not reach the rank; unset or forward it";
    else if (!loader_hold() || !tracer_start())
        problem = "Level Zero's tracing layer did not start; install libze_tracing_layer beside libze_loader";
    gpu_runtimes |= RUNTIME_LEVEL_ZERO;
}

static void start_once(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
}

void level_zero_notice_load(void)
{
    if (!loader_is_new())
        return;
    if (!settings.folder)
        settings_read();
    if (settings.folder && !settings.gpu_off && !settings.gpu_unused)
        loader_watch(start_once);
}

static const char *unrecorded(void)
{
    if (loader_is_watched())
        return problem;
    return "tracing began too late to see Level Zero start, or its loader was bypassed" IF_UNUSED;
}

static enum memory_kind memory_kind(word address)
{
    return unrecorded() ? MEMORY_UNKNOWN : allocations_kind(address);
}

const struct gpu_backend level_zero_backend = {RUNTIME_LEVEL_ZERO, NULL, memory_kind, unrecorded};
