#include "watch/pages.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

_Atomic uint64_t page_changes;

/* Allocators and signal handlers call these, so they take no lock and look nothing up. An MPI's memory hooks
 * must still see each call, which is why it goes to the next library if that is known by then. */
static int (*next_mprotect)(void *, size_t, int), (*next_munmap)(void *, size_t);
static int (*next_pkey_mprotect)(void *, size_t, int, int);

__attribute__((constructor)) static void find_next(void)
{
    next_mprotect = (__typeof__(next_mprotect))dlsym(RTLD_NEXT, "mprotect");
    next_pkey_mprotect = (__typeof__(next_pkey_mprotect))dlsym(RTLD_NEXT, "pkey_mprotect");
    next_munmap = (__typeof__(next_munmap))dlsym(RTLD_NEXT, "munmap");
}

/* A sanitizer's runtime calls them before it is ready itself. */
#define EARLY __attribute__((no_sanitize("address", "thread")))
#define COUNTED(name, ...)                                                                                   \
    page_changes++;                                                                                          \
    int result = next_##name ? next_##name(__VA_ARGS__) : (int)syscall(SYS_##name, __VA_ARGS__);             \
    page_changes++;                                                                                          \
    return result

EXPORT EARLY int mprotect(void *at, size_t bytes, int access) { COUNTED(mprotect, at, bytes, access); }

EXPORT EARLY int pkey_mprotect(void *at, size_t bytes, int access, int key)
{
    COUNTED(pkey_mprotect, at, bytes, access, key);
}

EXPORT EARLY int munmap(void *at, size_t bytes) { COUNTED(munmap, at, bytes); }
