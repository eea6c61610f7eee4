#include "gpu/level_zero/pti_load.h"

#include "core/elf.h"
#include "gpu/level_zero/destructors.h"
#include "gpu/level_zero/pti_abi.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

/* libpti_view loads it when it is first used. */
#define CORE "/libpti.so"

/* Older ones abort the process when an append fails. */
enum { OLDEST = 1300 };

static const char *const names[] = {"libpti_view.so.1", "libpti_view.so.0", "libpti_view.so"};

const char *pti_refusal(void)
{
    const char *chosen = getenv("OVERLAPTRACE_PTI");
    if (chosen && !strcmp(chosen, "off"))
        return "OVERLAPTRACE_PTI is off, so Level Zero's calls have no device times";
    /* PTI has one client, which may be starting it on this very thread. */
    struct dl_phdr_info core;
    if (elf_object_named(CORE, &core))
        return "PTI is taken by the program or another profiler; run without it";
    return NULL;
}

static void *open_library(void)
{
    /* Two copies in one process would fight over the command lists. */
    struct dl_phdr_info loaded;
    if (elf_object_named("/libpti_view.so", &loaded))
        return dlopen(loaded.dlpi_name, RTLD_LAZY | RTLD_NOLOAD);
    const char *wheel = getenv("OVERLAPTRACE_PTI_WHEEL");
    void *library = wheel && *wheel ? dlopen(wheel, RTLD_LAZY) : NULL;
    for (size_t i = 0; !library && i < LENGTH(names); i++)
        library = dlopen(names[i], RTLD_LAZY);
    return library;
}

/* PTI asks for libxptifw.so, and its wheel does not say where. The one beside it may call itself
 * libxptifw.so.1, so CMakeLists.txt builds an empty library that goes by the first name and needs the second.
 */
static void load_xpti(word within_pti)
{
    if (!dlopen("libxptifw.so", RTLD_LAZY) && elf_open_beside(within_pti, "libxptifw.so", RTLD_LAZY) &&
        !dlopen("libxptifw.so", RTLD_LAZY))
        elf_open_beside((word)load_xpti, "libxptifw_alias.so", RTLD_LAZY);
}

static const char *load(struct pti *pti)
{
    const char *chosen = getenv("OVERLAPTRACE_PTI");
    bool is_chosen = chosen && *chosen;
    void *library = is_chosen ? dlopen(chosen, RTLD_LAZY) : open_library();
    if (!library)
        return is_chosen ? "the libpti_view that OVERLAPTRACE_PTI names cannot be loaded; correct its path"
                         : "PTI was not found, so Level Zero's calls have no device times; pip install "
                           "--no-deps 'intel-pti>=1' intel-cmplr-lib-rt, or set OVERLAPTRACE_PTI to "
                           "libpti_view's path";
    struct pti_version (*get_version)(void) = dlsym(library, "ptiVersion");
    struct pti_version version = get_version ? get_version() : (struct pti_version){0};
    pti->version = version.major * 10000 + version.minor * 100 + version.patch;
#define FIND(name) (*(void **)&pti->name = dlsym(library, "pti" #name))
    if (pti->version < OLDEST || version.major > 1 || !FIND(ViewSetCallbacks) ||
        !FIND(ViewSetTimestampCallback) || !FIND(ViewEnable) || !FIND(ViewGetNextRecord) ||
        !FIND(FlushAllViews))
        return "libpti_view is not a PTI of 0.13 to 1.x; set OVERLAPTRACE_PTI to one that is";
    load_xpti((word)pti->ViewEnable);
    void *record;
    pti->ViewGetNextRecord(NULL, 0, &record); /* loads the core, and starts nothing */
    struct dl_phdr_info core;
    if (elf_object_named(CORE, &core))
        destructors_adopt(&core);
    return NULL;
}

const char *pti_load(struct pti *pti)
{
    const char *problem = load(pti);
    dlerror();
    return problem;
}
