#include "watch/memory.h"

#include "core/clock.h"
#include "core/locks.h"
#include "core/settings.h"
#include "trace/overhead.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

struct range {
    word low, high;
};

enum { CONFIRMED_RANGES = 64 };
/* Reading the list of mappings takes longer the more there are. It may take this long at once, and then one
 * part in READING_SHARE of the time. Meanwhile a buffer in a new mapping goes unwatched. */
enum { READING_ALLOWED_NS = 5000000, READING_SHARE = 200 };

/* Mappings of ordinary memory as /proc/self/maps last showed them, merged and in order. */
static struct range *mappings;
static size_t mapping_count;
/* Buffers found ordinary before. Most programs use the same few in every step. */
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
    enum memory_kind kind = runtimes_memory_kind(address);
    return kind == MEMORY_UNKNOWN && (settings.gpu_unused || is_in_heap(address)) ? MEMORY_HOST : kind;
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

static bool contains(struct range outer, struct range inner)
{
    return outer.low <= inner.low && inner.high <= outer.high;
}

static bool is_confirmed(struct range range)
{
    for (size_t i = 0; i < CONFIRMED_RANGES; i++)
        if (contains(confirmed[i], range))
            return true;
    return false;
}

static bool is_listed(struct range range)
{
    size_t first = 0;
    for (size_t end = mapping_count; first < end;) {
        size_t middle = (first + end) / 2;
        if (mappings[middle].high < range.high)
            first = middle + 1;
        else
            end = middle;
    }
    return first < mapping_count && contains(mappings[first], range);
}

/* False if it is too soon. */
static bool read_mappings_in_turn(void)
{
    static uint64_t paid_until;
    uint64_t start = clock_ticks();
    if (paid_until > start + clock_ticks_in(READING_ALLOWED_NS) * READING_SHARE)
        return false;
    /* By CPU time, or one turn without a core would use up the allowance. */
    uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    read_mappings();
    uint64_t took = clock_ticks_in(clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns);
    overhead_charge_stall(start);
    paid_until = (paid_until > start ? paid_until : start) + took * READING_SHARE;
    return true;
}

/* Has the kernel read a byte at each end as another process would, which fails for a device's memory. */
static bool is_not_a_device(struct range range)
{
    char bytes[2];
    struct iovec local = {bytes, 2}, remote[] = {{(void *)range.low, 1}, {(void *)(range.high - 1), 1}};
    return process_vm_readv(getpid(), &local, 1, remote, 2, 0) == 2;
}

bool memory_is_ordinary(word low, word high)
{
    if (!is_on_host(low, high))
        return false;
    struct range range = {low, high};
    int programs_errno = errno;
    lock(&held);
    bool ordinary = is_confirmed(range);
    if (!ordinary && (ordinary = (is_listed(range) && is_not_a_device(range)) ||
                                 (read_mappings_in_turn() && is_listed(range))))
        confirmed[next_confirmed++ % CONFIRMED_RANGES] = range;
    unlock(&held);
    errno = programs_errno;
    return ordinary;
}
