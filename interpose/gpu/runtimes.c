#include "gpu/runtimes.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

atomic_uint gpu_runtimes;
atomic_bool cuda_started;

/* Distributions link MPI to GPU runtimes, so those load on machines with no GPU. One that only MPI needs
 * counts where its device is present. One that the program brought always counts, as not every system has
 * these devices. */
static const struct {
    const char *name, *device;
    enum gpu_runtime runtime;
} known[] = {
    {"libcuda.", "/dev/nvidiactl", RUNTIME_CUDA},  {"libamdhip64", "/dev/kfd", RUNTIME_HIP},
    {"libhsa-runtime", "/dev/kfd", RUNTIME_OTHER}, {"libze_intel_gpu", "/dev/dri", RUNTIME_LEVEL_ZERO},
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
    const ElfW(Dyn) *entries = NULL;
    for (int i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_DYNAMIC)
            entries = (const ElfW(Dyn) *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
    word names = 0;
    for (const ElfW(Dyn) *entry = entries; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_STRTAB) /* some loaders relocate it, and some do not */
            names = entry->d_un.d_ptr + (entry->d_un.d_ptr < object->dlpi_addr ? object->dlpi_addr : 0);
    unsigned needed = 0;
    for (const ElfW(Dyn) *entry = entries; names && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED)
            needed |= runtimes_named((const char *)(names + entry->d_un.d_val));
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

void runtimes_notice(void)
{
    struct survey survey = {0};
    dl_iterate_phdr(visit, &survey);
    int programs_errno = errno;
    for (size_t i = 0; survey.loaded >> i; i++)
        if (survey.loaded >> i & 1 &&
            (!(survey.needed_by_mpi >> i & 1) || (known[i].device && !access(known[i].device, F_OK))))
            gpu_runtimes |= known[i].runtime;
    errno = programs_errno;
}

enum { ATTRIBUTE_MEMORY_TYPE = 2, ATTRIBUTE_IS_MANAGED = 8, NOT_INITIALIZED = 3 };
typedef int attribute_query(unsigned count, int *attributes, void **answers, word address);
static attribute_query *_Atomic get_attributes;

void runtimes_cuda_starting(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    get_attributes = driver ? (attribute_query *)dlsym(driver, "cuPointerGetAttributes") : NULL;
    dlerror();
    gpu_runtimes |= RUNTIME_CUDA;
    cuda_started = true;
}

enum memory_kind cuda_memory_kind(word address)
{
    /* MPI_BOTTOM and MPI_IN_PLACE are small numbers, or -1. */
    attribute_query *query = get_attributes;
    if (!query || (intptr_t)address < 4096)
        return MEMORY_UNKNOWN;
    int attributes[] = {ATTRIBUTE_MEMORY_TYPE, ATTRIBUTE_IS_MANAGED}, programs_errno = errno;
    unsigned type = 0, managed = 0;
    int error = query(LENGTH(attributes), attributes, (void *[]){&type, &managed}, address);
    errno = programs_errno;
    if (error)
        return error == NOT_INITIALIZED ? MEMORY_HOST : MEMORY_UNKNOWN;
    static const enum memory_kind by_type[] = {MEMORY_HOST, MEMORY_PINNED, MEMORY_DEVICE};
    return managed ? MEMORY_MANAGED : type < LENGTH(by_type) ? by_type[type] : MEMORY_UNKNOWN;
}
