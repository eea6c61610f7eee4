#include "gpu/runtimes.h"

#include "core/elf.h"
#include "core/settings.h"
#include "gpu/backend.h"
#include "gpu/level_zero/level_zero.h"
#include "gpu/opencl/opencl.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

atomic_uint gpu_runtimes;

static const struct gpu_backend *const backends[] = {&cuda_backend, &hip_backend, &level_zero_backend,
                                                     &opencl_backend};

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
    {"libigdrcl", "/dev/dri", RUNTIME_OPENCL},  /* Intel's OpenCL */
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

static bool is_present(const struct gpu_backend *backend) { return PEEK(gpu_runtimes) & backend->runtimes; }

void runtimes_notice_load(void) { level_zero_notice_load(); }

bool runtimes_notice(void)
{
    struct survey survey = {0};
    dl_iterate_phdr(visit, &survey);
    int programs_errno = errno;
    unsigned present = 0;
    for (size_t i = 0; survey.loaded >> i; i++)
        if (survey.loaded >> i & 1 &&
            (!(survey.needed_by_mpi >> i & 1) || (known[i].device && !access(known[i].device, F_OK))))
            present |= known[i].runtime;
    if (survey.begun && opencl_may_bypass_layer())
        present |= RUNTIME_OPENCL;
    present |= PEEK(gpu_runtimes);
    for (size_t i = 0; present && i < LENGTH(backends); i++)
        if (present & backends[i]->runtimes && backends[i]->look)
            backends[i]->look();
    if (present != PEEK(gpu_runtimes))
        gpu_runtimes |= present;
    errno = programs_errno;
    return survey.begun;
}

enum memory_kind runtimes_memory_kind(word address)
{
    int programs_errno = errno;
    enum memory_kind found = MEMORY_HOST;
    /* Memory that one runtime does not know may yet be another's. */
    for (size_t i = 0; i < LENGTH(backends) && (found == MEMORY_HOST || found == MEMORY_UNKNOWN); i++) {
        enum memory_kind kind = is_present(backends[i]) ? backends[i]->memory_kind(address) : MEMORY_HOST;
        if (kind != MEMORY_HOST)
            found = kind;
    }
    errno = programs_errno;
    return found;
}

const char *runtimes_unrecorded(void)
{
    runtimes_notice();
    for (size_t i = 0; !settings.gpu_unused && i < LENGTH(backends); i++) {
        const char *problem = is_present(backends[i]) ? backends[i]->unrecorded() : NULL;
        if (problem)
            return settings.gpu_off ? "OVERLAPTRACE_GPU is off" : problem;
    }
    return NULL;
}
