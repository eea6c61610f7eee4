#include "gpu/hip/registration.h"

#include "core/elf.h"
#include "core/settings.h"
#include "core/system.h"
#include "gpu/backend.h"
#include "gpu/hip/sdk.h"
#include "gpu/journal.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

atomic_bool rocm_has_registered;
void *_Atomic started_hip;

typedef int registrar(const char *runtime, void *import, uint32_t version, void **tables, uint64_t count,
                      void *identifier);
EXPORT registrar rocprofiler_register_library_api_table;

static void *library_at(const void *address)
{
    Dl_info home;
    return dladdr(address, &home) ? dlopen(home.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
}

/* Python loads a runtime privately, and then only that runtime can see what it is linked to. */
static registrar *real_registrar(void *runtime)
{
    const char *name = "rocprofiler_register_library_api_table";
    void *found = dlsym(RTLD_NEXT, name);
    if (!found && runtime)
        found = dlsym(runtime, name);
    return elf_self_holds((word)found) ? NULL : (registrar *)found;
}

/* Kernels register as their library loads, as "hip_compiler", whether or not the program goes on to use a
 * GPU. But another tool would start the SDK then, which takes no more tools afterwards. */
static bool is_time_to_offer(const char *name)
{
    return !strcmp(name, "hip") || !strcmp(name, "hsa") || variable_has("ROCP_TOOL_LIBRARIES", ".so") ||
           dlsym(RTLD_DEFAULT, "rocprofiler_configure");
}

/* HIP registers "hip" in the program's first call, and HSA registers once it has found a GPU. MPI may start
 * HSA alone. True as the second of the two comes. */
static bool completes_hip(const char *name, void *runtime)
{
    static void *_Atomic hip;
    static atomic_bool hsa;
    if (!strcmp(name, "hip"))
        hip = runtime;
    else if (!strcmp(name, "hsa"))
        hsa = true;
    return hip && hsa && !atomic_exchange(&started_hip, hip);
}

/* At once, or a rank that crashed soon after would be taken for one that used no GPU. */
static void note_start(void)
{
    if (sdk_problem())
        backend_gives_up(SOURCE_HIP, sdk_problem());
    journal_flush(false);
}

int rocprofiler_register_library_api_table(const char *name, void *import, uint32_t version, void **tables,
                                           uint64_t count, void *identifier)
{
    int programs_errno = errno, status = REGISTER_FOUND_NO_TOOLS;
    /* The caller's constructor may run before the recorder's. */
    if (!settings.folder)
        settings_read();
    bool records = settings.folder && !settings.gpu_off && !settings.gpu_unused;
    void *runtime = library_at(__builtin_return_address(0));
    registrar *real = real_registrar(runtime);
    if (real) {
        if (records && is_time_to_offer(name))
            sdk_offer(real);
        status = real(name, import, version, tables, count, identifier);
        rocm_has_registered = true;
        if (completes_hip(name, runtime) && records && journal_open())
            note_start();
    }
    dlerror();
    errno = programs_errno;
    return status;
}
