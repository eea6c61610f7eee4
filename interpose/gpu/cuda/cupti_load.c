/* Finds a libcupti that suits the driver. */
#include "gpu/cuda/cupti.h"

#include "core/elf.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_DRIVER_FOR_CUDA_13 = 580 };

struct cupti cupti;

struct loaded {
    int driver;                    /* its major version, or 0 */
    char runtime_folder[PATH_MAX]; /* of a shared CUDA runtime, or "" */
    bool runtime_is_12;
};

static int visit(struct dl_phdr_info *object, size_t size, void *argument)
{
    (void)size;
    struct loaded *loaded = argument;
    char path[PATH_MAX];
    const char *name;
    if (!strstr(object->dlpi_name, "/libcuda") || !realpath(object->dlpi_name, path))
        return 0;
    if ((name = strstr(path, "/libcuda.so.")))
        loaded->driver = atoi(name + strlen("/libcuda.so."));
    if ((name = strstr(path, "/libcudart.so."))) {
        snprintf(loaded->runtime_folder, sizeof loaded->runtime_folder, "%.*s", (int)(name - path), path);
        loaded->runtime_is_12 = atoi(name + strlen("/libcudart.so.")) == 12;
    }
    return 0;
}

static void *open_installed(const char *name, const struct loaded *loaded)
{
    void *library = NULL;
    static const char *const beside_runtime[] = {"", "/../../cuda_cupti/lib", "/../../../extras/CUPTI/lib64"};
    for (size_t i = 0; !library && i < LENGTH(beside_runtime); i++)
        library = elf_open_in(loaded->runtime_folder, strlen(loaded->runtime_folder), beside_runtime[i], name,
                              RTLD_LAZY);
    for (const char *at = getenv("OVERLAPTRACE_CUPTI_WHEELS"); !library && at && *at;) {
        size_t length = strcspn(at, ":");
        library = elf_open_in(at, length, "", name, RTLD_LAZY);
        at += length + (at[length] == ':');
    }
    if (!library)
        library = dlopen(name, RTLD_LAZY);
    const char *toolkits[] = {getenv("CUDA_HOME"), getenv("CUDA_PATH"), getenv("CONDA_PREFIX"),
                              "/usr/local/cuda"};
    static const char *const in_toolkit[] = {"/lib64", "/extras/CUPTI/lib64", "/lib"};
    for (size_t i = 0; i < LENGTH(toolkits); i++)
        for (size_t j = 0; !library && toolkits[i] && j < LENGTH(in_toolkit); j++)
            library = elf_open_in(toolkits[i], strlen(toolkits[i]), in_toolkit[j], name, RTLD_LAZY);
    return library;
}

static void *open_library(void)
{
    struct loaded loaded = {0};
    dl_iterate_phdr(visit, &loaded);
    bool old_driver = loaded.driver > 1 && loaded.driver < FIRST_DRIVER_FOR_CUDA_13;
    const char *names[] = {"libcupti.so.13", "libcupti.so.12"};
    size_t first = old_driver || loaded.runtime_is_12, choices = old_driver ? 1 : 2;
    void *library = NULL;
    /* Two copies in one process would fight over the driver. */
    for (size_t i = 0; !library && i < LENGTH(names); i++)
        library = dlopen(names[i], RTLD_LAZY | RTLD_NOLOAD);
    for (size_t i = 0; !library && i < choices; i++)
        library = open_installed(names[(first + i) % 2], &loaded);
    return library;
}

const char *cupti_load(void)
{
    const char *chosen = getenv("OVERLAPTRACE_CUPTI");
    bool is_chosen = chosen && *chosen, complete = true;
    void *library = is_chosen ? dlopen(chosen, RTLD_LAZY) : open_library();
    dlerror();
    if (!library)
        return is_chosen ? "the libcupti that OVERLAPTRACE_CUPTI names cannot be loaded; correct its path"
                         : "libcupti was not found; pip install nvidia-cuda-cupti (nvidia-cuda-cupti-cu12 "
                           "for CUDA 12), or set OVERLAPTRACE_CUPTI to its path";
#define FIND(name) ((*(void **)&cupti.name = dlsym(library, "cupti" #name)) != NULL)
    complete &= FIND(GetVersion) && FIND(Subscribe) && FIND(SetThreadIdType) && FIND(EnableCallback);
    complete &= FIND(GetCallbackName) && FIND(GetTimestamp) && FIND(ActivityRegisterCallbacks);
    complete &= FIND(ActivityEnable) && FIND(ActivityGetNextRecord) && FIND(ActivityGetNumDroppedRecords);
    complete &= FIND(ActivityFlushAll);
    (void)FIND(ActivityEnableAllSyncRecords);
    (void)FIND(ActivityEnableDriverApi);
    (void)FIND(ActivityEnableRuntimeApi);
    dlerror();
    if (!complete || cupti.GetVersion(&cupti.version) || cupti.version < VERSION_12_0 ||
        cupti.version >= VERSION_14_0)
        return "libcupti is not a working one of CUDA 12 or 13; set OVERLAPTRACE_CUPTI to one that is";
    return NULL;
}
