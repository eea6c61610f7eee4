/* Preloaded, it refuses shared mappings of the trace's files, as Cray's DVS does. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

void *mmap(void *address, size_t length, int protection, int flags, int file, off_t offset)
{
    char link[64], path[4096] = "";
    if (flags & MAP_SHARED && file >= 0 && snprintf(link, sizeof link, "/proc/self/fd/%d", file) &&
        readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/.latest."))
        return errno = ENOSYS, MAP_FAILED;
    return (void *)syscall(SYS_mmap, address, length, protection, flags, file, offset);
}
