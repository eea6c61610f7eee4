#include "sites/modules.h"

#include "sites/julia.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXECUTABLE "/proc/self/exe"

struct search {
    word address;
    struct module *module;
};

static void read_build_id(const struct dl_phdr_info *object, const ElfW(Phdr) * segment,
                          struct module *module)
{
    const char *at = (const char *)(object->dlpi_addr + segment->p_vaddr), *end = at + segment->p_memsz;
    while (segment->p_align <= 4 && at + sizeof(ElfW(Nhdr)) <= end) {
        const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)at;
        const unsigned char *body = (const unsigned char *)(note + 1) + ((note->n_namesz + 3) & ~3u);
        if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 &&
            note->n_descsz * 2 < sizeof module->build_id)
            for (unsigned i = 0; i < note->n_descsz; i++)
                sprintf(module->build_id + 2 * i, "%02x", body[i]);
        at = (const char *)body + ((note->n_descsz + 3) & ~3u);
    }
}

static int visit(struct dl_phdr_info *object, size_t size, void *argument)
{
    (void)size;
    struct search *search = argument;
    struct module *module = search->module;
    bool holds = false;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD &&
            search->address - object->dlpi_addr - segment->p_vaddr < segment->p_memsz) {
            holds = true;
            module->is_code = segment->p_flags & PF_X;
        }
    }
    if (!holds)
        return 0;
    module->base = object->dlpi_addr;
    snprintf(module->path, sizeof module->path, "%s", *object->dlpi_name ? object->dlpi_name : EXECUTABLE);
    for (int i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_NOTE)
            read_build_id(object, &object->dlpi_phdr[i], module);
    return 1;
}

static bool starts_with_any(const char *text, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (!strncmp(text, *prefixes, strlen(*prefixes)))
            return true;
    return false;
}

static enum owner owner_of(const char *path)
{
    static const char *const mpi[] = {"libmpi.",   "libmpi_",   "libmpi-",      "libmpich",    "libmpifort",
                                      "libmpicxx", "libfmpich", "libboost_mpi", "libopen-pal", NULL};
    static const char *const libc[] = {"libc.", "libc-", "libpthread", NULL};
    static const char *const python[] = {"libpython3", "python3", NULL};
    static const char *const julia[] = {"libjulia.", "libjulia-", NULL};
    static const char *const ffi[] = {"libffi.", "libffi-", "_ctypes.", "_cffi_backend.", NULL};
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    if (strstr(path, "/mpi4py/MPI.") || starts_with_any(name, python) || !strcmp(name, "python"))
        return OWNER_PYTHON;
    /* Its runtime, its system image and its package images. A C program that draws a fractal may be named so
     * too. */
    if ((starts_with_any(name, julia) || !strcmp(name, "julia") || strstr(path, "/julia/sys.so") ||
         strstr(path, "/compiled/v1.")) &&
        julia_is_loaded())
        return OWNER_JULIA;
    if (starts_with_any(name, ffi))
        return OWNER_FFI;
    return starts_with_any(name, mpi) ? OWNER_MPI : starts_with_any(name, libc) ? OWNER_LIBC : OWNER_PROGRAM;
}

/* realpath makes a system call for each part of a path, and sites come in runs from one module. */
static void make_absolute(struct module *module)
{
    static char given[sizeof module->path], absolute[PATH_MAX];
    static word base;
    static pthread_mutex_t resolving = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&resolving);
    if (base != module->base || strcmp(given, module->path)) {
        base = module->base;
        strcpy(given, module->path);
        if (!realpath(given, absolute) || strlen(absolute) >= sizeof module->path)
            strcpy(absolute, given);
    }
    strcpy(module->path, absolute);
    pthread_mutex_unlock(&resolving);
}

struct module module_at(const void *address)
{
    struct module module = {0};
    dl_iterate_phdr(visit, &(struct search){(word)address, &module});
    extern const char __ehdr_start[] INTERNAL; /* the linker's name for the start of this library */
    module.owner = module.base == (word)__ehdr_start ? OWNER_RECORDER : owner_of(module.path);
    bool is_executable = !strcmp(module.path, EXECUTABLE);
    if (module.owner != OWNER_MPI)
        make_absolute(&module);
    enum owner named = is_executable ? owner_of(module.path) : module.owner;
    if (named == OWNER_PYTHON || named == OWNER_JULIA)
        module.owner = named;
    return module;
}

atomic_uint modules_unloaded;

static int count_unloads(struct dl_phdr_info *object, size_t size, void *argument)
{
    (void)size, (void)argument;
    atomic_store(&modules_unloaded, (unsigned)object->dlpi_subs);
    return 1;
}

/* Unlike dlopen, it does not depend on who calls it. Asking the loader at each MPI call would take its lock.
 */
EXPORT int dlclose(void *handle)
{
    static int (*_Atomic real)(void *);
    if (!real)
        real = (int (*)(void *))dlsym(RTLD_NEXT, "dlclose");
    int result = real(handle);
    dl_iterate_phdr(count_unloads, NULL);
    return result;
}
