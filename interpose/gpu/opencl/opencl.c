#include "gpu/backend.h"
#include "gpu/runtimes.h"

static enum memory_kind memory_kind(word address)
{
    (void)address;
    return MEMORY_UNKNOWN;
}

static const char *unrecorded(void) { return NULL; }

const struct gpu_backend opencl_backend = {RUNTIME_OPENCL, NULL, memory_kind, unrecorded};
