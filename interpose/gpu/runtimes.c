#include "gpu/runtimes.h"

#include "core/elf.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

atomic_uint gpu_runtimes;
atomic_bool cuda_started, cuda_is_mpis_alone;

/* Distributions link MPI to GPU runtimes, so those load on machines with no GPU. One that only MPI needs
 * counts where its device is present. One that the program brought always counts, as not every system has
 * these devices. */
static const struct {
    const char *name, *device;
    enum gpu_runtime runtime;
} known[] = {
    {"libcuda.", "/dev/nvidiactl", RUNTIME_CUDA}, {"libamdhip64", "/dev/kfd", RUNTIME_HIP},
    {"libhsa-runtime", "/dev/kfd", RUNTIME_HSA},  {"libze_intel_gpu", "/dev/dri", RUNTIME_LEVEL_ZERO},
    {"libze_loader", NULL, RUNTIME_LEVEL_ZERO}, /* it loads the one above, where there is a GPU */
    {"libigdrcl", "/dev/dri", RUNTIME_OTHER},   /* Intel's OpenCL */
};

/* The masks have a bit for each of `known`. */
struct survey {
    bool begun;
    unsigned loaded, needed_by_mpi;
};

static unsigned runtimes_named(const char *text)
{
    unsigned found = 0;
    for (size_t i = 0; i < LENGTH(known); i++)
        found |= (strstr(text, known[i].name) != NULL) << i;
    return found;
}

static bool is_part_of_mpi(const char *path)
{
    static const char *const parts[] = {"/libmpi", "/libuc", "/libfabric",  "/libhwloc",
                                        "/hwloc_", "/mca_",  "/libopen-pal"};
    const char *name = strrchr(path, '/');
    for (size_t i = 0; name && i < LENGTH(parts); i++)
        if (!strncmp(name, parts[i], strlen(parts[i])))
            return true;
    return false;
}

static unsigned runtimes_needed_by(const struct dl_phdr_info *object)
{
    struct elf_tables tables = elf_tables_of(object);
    unsigned needed = 0;
    for (const ElfW(Dyn) *entry = tables.entries; tables.names && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED)
            needed |= runtimes_named(tables.names + entry->d_un.d_val);
    return needed;
}

static _Thread_local unsigned long long loads_seen;

static int visit(struct dl_phdr_info *object, size_t size, void *argument)
{
    (void)size;
    struct survey *survey = argument;
    if (!survey->begun && loads_seen == object->dlpi_adds)
        return 1;
    loads_seen = object->dlpi_adds;
    survey->begun = true;
    unsigned named = runtimes_named(object->dlpi_name);
    survey->loaded |= named;
    /* What one runtime needs of another counts, or not, with the first. */
    if (named || is_part_of_mpi(object->dlpi_name))
        survey->needed_by_mpi |= runtimes_needed_by(object);
    return 0;
}

static struct {
    int (*_Atomic cuPointerGetAttributes)(unsigned count, int *attributes, void **answers, word address);
    int (*_Atomic cuCtxGetCurrent)(void **context);
    int (*_Atomic cuDevicePrimaryCtxGetState)(int device, unsigned *flags, int *active);
    int (*_Atomic hsa_system_get_info)(int attribute, void *answer);
} driver;

/* None of these starts its runtime. */
static void find_drivers(void)
{
    void *cuda = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    void *hsa = dlopen("libhsa-runtime64.so.1", RTLD_LAZY | RTLD_NOLOAD);
#define FIND(library, name) driver.name = library ? dlsym(library, #name) : NULL
    FIND(cuda, cuPointerGetAttributes);
    FIND(cuda, cuCtxGetCurrent);
    FIND(cuda, cuDevicePrimaryCtxGetState);
    FIND(hsa, hsa_system_get_info);
    dlerror();
}

void runtimes_notice(void)
{
    struct survey survey = {0};
    dl_iterate_phdr(visit, &survey);
    int programs_errno = errno;
    unsigned present = 0;
    for (size_t i = 0; survey.loaded >> i; i++)
        if (survey.loaded >> i & 1 &&
            (!(survey.needed_by_mpi >> i & 1) || (known[i].device && !access(known[i].device, F_OK))))
            present |= known[i].runtime;
    if (present & ~gpu_runtimes)
        find_drivers();
    if (present)
        gpu_runtimes |= present;
    if (PEEK(cuda_is_mpis_alone))
        runtimes_look_for_context();
    errno = programs_errno;
}

enum { ATTRIBUTE_MEMORY_TYPE = 2, ATTRIBUTE_IS_MANAGED = 8, NOT_INITIALIZED = 3, STUB_LIBRARY = 34 };
enum { HSA_VERSION_MAJOR = 0, HSA_NOT_INITIALIZED = 0x100b };

void runtimes_cuda_starting(bool by_mpi)
{
    find_drivers();
    gpu_runtimes |= RUNTIME_CUDA;
    cuda_started = true;
    cuda_is_mpis_alone = by_mpi && driver.cuCtxGetCurrent && driver.cuDevicePrimaryCtxGetState;
}

void runtimes_look_for_context(void)
{
    void *context = NULL;
    unsigned flags;
    int active = 0;
    driver.cuCtxGetCurrent(&context);
    for (int device = 0; !active && driver.cuDevicePrimaryCtxGetState(device, &flags, &active) == 0; device++)
        ;
    if (context || active)
        cuda_is_mpis_alone = false;
}

bool runtimes_have_others_started(void)
{
    unsigned others = PEEK(gpu_runtimes) & ~RUNTIME_CUDA;
    uint16_t version;
    /* HIP starts HSA before it hands out any memory. */
    return others & ~(RUNTIME_HIP | RUNTIME_HSA) ||
           (others && (!driver.hsa_system_get_info ||
                       driver.hsa_system_get_info(HSA_VERSION_MAJOR, &version) != HSA_NOT_INITIALIZED));
}

enum memory_kind cuda_memory_kind(word address)
{
    /* MPI_BOTTOM and MPI_IN_PLACE are small numbers, or -1. */
    if (!driver.cuPointerGetAttributes || (intptr_t)address < 4096)
        return MEMORY_UNKNOWN;
    int attributes[] = {ATTRIBUTE_MEMORY_TYPE, ATTRIBUTE_IS_MANAGED}, programs_errno = errno;
    unsigned type = 0, managed = 0;
    int error =
        driver.cuPointerGetAttributes(LENGTH(attributes), attributes, (void *[]){&type, &managed}, address);
    errno = programs_errno;
    if (error)
        return error == NOT_INITIALIZED || error == STUB_LIBRARY ? MEMORY_HOST : MEMORY_UNKNOWN;
    static const enum memory_kind by_type[] = {MEMORY_HOST, MEMORY_PINNED, MEMORY_DEVICE};
    return managed ? MEMORY_MANAGED : type < LENGTH(by_type) ? by_type[type] : MEMORY_UNKNOWN;
}
