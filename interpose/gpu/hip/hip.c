#include "gpu/backend.h"
#include "gpu/runtimes.h"

#include <dlfcn.h>

enum { HSA_VERSION_MAJOR = 0, HSA_NOT_INITIALIZED = 0x100b };

static int (*_Atomic hsa_system_get_info)(int attribute, void *answer);

static void look(void)
{
    if (hsa_system_get_info)
        return;
    void *hsa = dlopen("libhsa-runtime64.so.1", RTLD_LAZY | RTLD_NOLOAD);
    hsa_system_get_info = hsa ? dlsym(hsa, "hsa_system_get_info") : NULL;
    dlerror();
}

/* HIP starts HSA before it hands out any memory. */
static enum memory_kind memory_kind(word address)
{
    (void)address;
    uint16_t version;
    return hsa_system_get_info && hsa_system_get_info(HSA_VERSION_MAJOR, &version) == HSA_NOT_INITIALIZED
               ? MEMORY_HOST
               : MEMORY_UNKNOWN;
}

static const char *unrecorded(void)
{
    return gpu_runtimes & RUNTIME_HIP ? "HIP is loaded, and work on AMD GPUs is not recorded" IF_UNUSED
                                      : NULL;
}

const struct gpu_backend hip_backend = {RUNTIME_HIP | RUNTIME_HSA, look, memory_kind, unrecorded};
