#include "gpu/hip/hip.h"

#include "core/elf.h"
#include "gpu/backend.h"
#include "gpu/hip/registration.h"
#include "gpu/hip/sdk.h"
#include "gpu/runtimes.h"

#include <dlfcn.h>

static struct {
    int (*_Atomic hsa_system_get_info)(int attribute, void *answer);
    int (*_Atomic hsa_amd_pointer_info)(word address, struct hsa_pointer_info *, void *, void *, void *);
    int (*_Atomic hipPeekAtLastError)(void), (*_Atomic hipGetLastError)(void);
    int (*_Atomic hipPointerGetAttributes)(struct hip_pointer_attributes *, word address);
} rocm;
/* Before HIP 7, a call that succeeds wipes out the thread's last error. */
static atomic_bool errors_are_kept;

#define FIND(library, name) (rocm.name = dlsym(library, #name))

static void look(void)
{
    if (rocm.hsa_system_get_info)
        return;
    void *hsa = dlopen("libhsa-runtime64.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (hsa && FIND(hsa, hsa_amd_pointer_info))
        FIND(hsa, hsa_system_get_info);
    dlerror();
}

/* HIP starts HSA before it hands out any memory or runs anything. */
static bool hsa_is_stopped(void)
{
    uint16_t version;
    return rocm.hsa_system_get_info &&
           rocm.hsa_system_get_info(HSA_VERSION_MAJOR, &version) == HSA_NOT_INITIALIZED;
}

/* OpenMP's offloading and UCX, for two, get memory from HSA directly. */
static enum memory_kind kind_by_hsa(word address)
{
    struct hsa_pointer_info info = {.size = sizeof info};
    look();
    if (!rocm.hsa_amd_pointer_info || rocm.hsa_amd_pointer_info(address, &info, NULL, NULL, NULL))
        return MEMORY_UNKNOWN;
    return info.type == HSA_FOREIGN ? MEMORY_HOST : info.type == HSA_LOCKED ? MEMORY_PINNED : MEMORY_UNKNOWN;
}

static bool find_hip(void *hip)
{
    if (!rocm.hipPointerGetAttributes) {
        errors_are_kept = dlopen("libamdhip64.so.7", RTLD_LAZY | RTLD_NOLOAD) == hip;
        if (FIND(hip, hipPeekAtLastError) && FIND(hip, hipGetLastError))
            FIND(hip, hipPointerGetAttributes);
        dlerror();
    }
    return rocm.hipPointerGetAttributes;
}

enum memory_kind hip_memory_kind(word address)
{
    void *hip = started_hip;
    if (!hip)
        return hsa_is_stopped() ? MEMORY_HOST : MEMORY_UNKNOWN;
    /* MPI_BOTTOM and MPI_IN_PLACE are small numbers, or -1. */
    if ((intptr_t)address < 4096 || !find_hip(hip))
        return MEMORY_UNKNOWN;
    bool error_is_pending = rocm.hipPeekAtLastError();
    if (error_is_pending && !errors_are_kept)
        return MEMORY_UNKNOWN;
    struct hip_pointer_attributes attributes = {0};
    if (rocm.hipPointerGetAttributes(&attributes, address)) {
        if (!error_is_pending)
            rocm.hipGetLastError();
        return MEMORY_UNKNOWN;
    }
    switch (attributes.is_managed ? HIP_MANAGED : attributes.type) {
    case HIP_UNREGISTERED: return kind_by_hsa(address);
    case HIP_PINNED: return MEMORY_PINNED;
    case HIP_DEVICE: return MEMORY_DEVICE;
    case HIP_MANAGED: return MEMORY_MANAGED;
    default: return MEMORY_UNKNOWN;
    }
}

/* LLVM's and GCC's OpenMP run their kernels on HSA, with no HIP. */
static bool has_offloading(void)
{
    struct dl_phdr_info object;
    return elf_object_named("/libomptarget", &object) || elf_object_named("/libgomp-plugin-gcn", &object);
}

static const char *unrecorded(void)
{
    if ((!started_hip && hsa_is_stopped()) || !(gpu_runtimes & RUNTIME_HIP || has_offloading()))
        return NULL;
    if (rocm_has_registered)
        return sdk_problem();
    return "ROCm is loaded, but has not called rocprofiler-register; "
           "recording it takes AMD's build of ROCm 6.2 or later" IF_UNUSED;
}

const struct gpu_backend hip_backend = {RUNTIME_HIP | RUNTIME_HSA, look, hip_memory_kind, unrecorded};
