#include "gpu/cuda/driver.h"

#include "core/system.h"
#include "gpu/backend.h"
#include "gpu/runtimes.h"

#include <dlfcn.h>

enum { ATTRIBUTE_MEMORY_TYPE = 2, ATTRIBUTE_IS_MANAGED = 8, NOT_INITIALIZED = 3, STUB_LIBRARY = 34 };

atomic_bool cuda_is_mpis_alone;
static atomic_bool has_started, has_looked;

/* None of these starts the driver. */
static struct {
    int (*_Atomic cuPointerGetAttributes)(unsigned count, int *attributes, void **answers, word address);
    int (*_Atomic cuCtxGetCurrent)(void **context);
    int (*_Atomic cuDevicePrimaryCtxGetState)(int device, unsigned *flags, int *active);
} driver;

static void find_driver(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
#define FIND(name) driver.name = library ? dlsym(library, #name) : NULL
    FIND(cuPointerGetAttributes);
    FIND(cuCtxGetCurrent);
    FIND(cuDevicePrimaryCtxGetState);
    dlerror();
    has_looked = true;
}

void driver_starting(bool by_mpi)
{
    find_driver();
    gpu_runtimes |= RUNTIME_CUDA;
    has_started = true;
    cuda_is_mpis_alone = by_mpi && driver.cuCtxGetCurrent && driver.cuDevicePrimaryCtxGetState;
}

void driver_look_for_context(void)
{
    if (!PEEK(cuda_is_mpis_alone))
        return;
    void *context = NULL;
    unsigned flags;
    int active = 0;
    driver.cuCtxGetCurrent(&context);
    for (int device = 0; !active && driver.cuDevicePrimaryCtxGetState(device, &flags, &active) == 0; device++)
        ;
    if (context || active)
        cuda_is_mpis_alone = false;
}

static void look(void)
{
    if (!PEEK(has_looked))
        find_driver();
    driver_look_for_context();
}

static enum memory_kind memory_kind(word address)
{
    /* MPI_BOTTOM and MPI_IN_PLACE are small numbers, or -1. */
    if (!driver.cuPointerGetAttributes || (intptr_t)address < 4096)
        return MEMORY_UNKNOWN;
    int attributes[] = {ATTRIBUTE_MEMORY_TYPE, ATTRIBUTE_IS_MANAGED};
    unsigned type = 0, managed = 0;
    int error =
        driver.cuPointerGetAttributes(LENGTH(attributes), attributes, (void *[]){&type, &managed}, address);
    if (error)
        return error == NOT_INITIALIZED || error == STUB_LIBRARY ? MEMORY_HOST : MEMORY_UNKNOWN;
    static const enum memory_kind by_type[] = {MEMORY_HOST, MEMORY_PINNED, MEMORY_DEVICE};
    return managed ? MEMORY_MANAGED : type < LENGTH(by_type) ? by_type[type] : MEMORY_UNKNOWN;
}

static const char *unrecorded(void)
{
    if (has_started || variable_has("CUDA_INJECTION64_PATH", "liboverlaptrace"))
        return NULL;
    return "CUDA_INJECTION64_PATH is taken by another tool, or did not reach the rank; unset or forward it";
}

const struct gpu_backend cuda_backend = {RUNTIME_CUDA, look, memory_kind, unrecorded};
