#include "gpu/backend.h"
#include "gpu/runtimes.h"

static enum memory_kind memory_kind(word address)
{
    (void)address;
    return MEMORY_UNKNOWN;
}

static const char *unrecorded(void)
{
    return "Level Zero is loaded, and work on Intel GPUs is not recorded" IF_UNUSED;
}

const struct gpu_backend level_zero_backend = {RUNTIME_LEVEL_ZERO, NULL, memory_kind, unrecorded};
