#include "watch/memory.h"

#include "core/locks.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

struct range {
    word low, high;
};

enum { CONFIRMED_RANGES = 64 };

/* Mappings of ordinary memory as /proc/self/maps last showed them, merged and in order. */
static struct range *mappings;
static size_t mapping_count;
/* Buffers found readable before. Most programs use the same few in every step. */
static struct range confirmed[CONFIRMED_RANGES];
static unsigned next_confirmed;
static spinlock held;

/* Managed memory can look like any anonymous mapping. GPU runtimes never hand out the heap that brk grows. */
static bool is_in_heap(word address)
{
    static _Atomic word heap_start;
    if (!PEEK(heap_start)) {
        FILE *maps = fopen("/proc/self/maps", "re");
        word found = (word)sbrk(0);
        for (char line[512]; maps && fgets(line, sizeof line, maps);)
            if (strstr(line, "[heap]") && strtoul(line, NULL, 16) < found)
                found = strtoul(line, NULL, 16);
        if (maps)
            fclose(maps);
        heap_start = found;
    }
    return address >= heap_start && address < (word)sbrk(0);
}

enum memory_kind memory_kind_beside_gpu(word address)
{
    enum memory_kind kind = cuda_memory_kind(address);
    /* Memory that CUDA does not know may yet be another runtime's. */
    if (kind == MEMORY_UNKNOWN || (kind == MEMORY_HOST && PEEK(gpu_runtimes) != RUNTIME_CUDA))
        return is_in_heap(address) ? MEMORY_HOST : MEMORY_UNKNOWN;
    return kind;
}

/* A derived datatype can span several allocations, so points between the ends are asked about too. */
static bool is_on_host(word low, word high)
{
    enum { POINTS = 5 };
    for (word i = 0; PEEK(gpu_runtimes) && i < POINTS; i++) {
        enum memory_kind kind = memory_kind_beside_gpu(low + (high - 1 - low) * i / (POINTS - 1));
        if (kind != MEMORY_HOST && kind != MEMORY_PINNED)
            return false;
    }
    return true;
}

/* Anonymous memory, huge pages, shared-memory segments and a binary's own data. A shared mapping of a
 * file can vanish under a reader, and a mapping of a device is not memory at all. */
static bool is_ordinary(const char *permissions, const char *name)
{
    if (strncmp(permissions, "rw", 2))
        return false;
    if (!strncmp(name, "/dev/", 5))
        return !strncmp(name, "/dev/zero", 9) || !strncmp(name, "/dev/shm/", 9) ||
               !strncmp(name, "/dev/hugepages/", 15);
    if (strstr(name, "dmabuf") || !strncmp(name, "anon_inode:", 11))
        return false;
    return permissions[3] == 'p' || !strncmp(name, "/SYSV", 5) || !strncmp(name, "/memfd:", 7);
}

static void read_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char *line = NULL;
    size_t line_size = 0, capacity = 0;
    mapping_count = 0;
    while (maps && getline(&line, &line_size, maps) > 0) {
        struct range range;
        char permissions[5];
        int name_at = 0;
        if (sscanf(line, "%lx-%lx %4s %*s %*s %*s %n", &range.low, &range.high, permissions, &name_at) != 3 ||
            !is_ordinary(permissions, line + name_at))
            continue;
        if (mapping_count && mappings[mapping_count - 1].high == range.low) {
            mappings[mapping_count - 1].high = range.high;
            continue;
        }
        if (mapping_count == capacity) {
            struct range *grown = realloc(mappings, (capacity = 2 * capacity + 256) * sizeof *grown);
            if (!grown)
                break;
            mappings = grown;
        }
        mappings[mapping_count++] = range;
    }
    free(line);
    if (maps)
        fclose(maps);
}

static bool any_contains(const struct range *ranges, size_t count, struct range range)
{
    for (size_t i = 0; i < count; i++)
        if (ranges[i].low <= range.low && range.high <= ranges[i].high)
            return true;
    return false;
}

/* Has the kernel read bytes spread over the range, which fails where a load would fault. This is far
 * cheaper than reading the list of mappings again. */
static bool kernel_can_read(struct range range)
{
    enum { SAMPLES = 16 };
    char bytes[SAMPLES];
    struct iovec local = {bytes, sizeof bytes}, remote[SAMPLES];
    for (word i = 0; i < SAMPLES; i++)
        remote[i] = (struct iovec){(void *)(range.low + (range.high - 1 - range.low) * i / (SAMPLES - 1)), 1};
    return process_vm_readv(getpid(), &local, 1, remote, SAMPLES, 0) == SAMPLES;
}

bool memory_is_ordinary(word low, word high)
{
    if (!is_on_host(low, high))
        return false;
    /* A buffer that was refused is remembered too, or each post of it would read the mappings. */
    static struct range refused;
    struct range range = {low, high};
    int programs_errno = errno;
    lock(&held);
    bool ordinary = any_contains(confirmed, CONFIRMED_RANGES, range);
    if (!ordinary && (refused.low != low || refused.high != high)) {
        ordinary = any_contains(mappings, mapping_count, range) && kernel_can_read(range);
        if (!ordinary) {
            read_mappings();
            ordinary = any_contains(mappings, mapping_count, range);
        }
        *(ordinary ? &confirmed[next_confirmed++ % CONFIRMED_RANGES] : &refused) = range;
    }
    unlock(&held);
    errno = programs_errno;
    return ordinary;
}

bool memory_still_mapped(word low, word high)
{
    int programs_errno = errno;
    word page = low & -(word)getpagesize();
    /* With MS_ASYNC this only walks the mappings. */
    bool mapped = msync((void *)page, high - page, MS_ASYNC) == 0;
    errno = programs_errno;
    return mapped;
}
