/* A stand-in for HSA. Work has its effect at once, and is reported from a thread when its time is up. */
#include "double.h"

#include <hip/hip_runtime.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { NOT_INITIALIZED = 0x100b, MOST_ALLOCATIONS = 4096 };

static struct hsa_table table;
static atomic_int started, running, allocation_count;
static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;
static struct work *pending; /* in order of end */
static struct allocation {
    char *start, *bytes;
    size_t size;
    int type;
} allocations[MOST_ALLOCATIONS];

uint64_t double_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void double_sleep_until(uint64_t time)
{
    while (clock_nanosleep(CLOCK_BOOTTIME, TIMER_ABSTIME,
                           &(struct timespec){time / 1000000000, time % 1000000000}, NULL))
        ;
}

static void *report_ends(void *unused)
{
    for (;;) {
        pthread_mutex_lock(&held);
        struct work *work = pending && pending->end <= double_now() ? pending : NULL;
        pending = work ? work->next : pending;
        pthread_mutex_unlock(&held);
        if (!work) {
            double_sleep_until(double_now() + 2000000);
            continue;
        }
        table.ended(work);
        free(work);
        running--;
    }
    return unused;
}

static void drain(void)
{
    while (running)
        double_sleep_until(double_now() + 1000000);
}

int hsa_init(void)
{
    if (getenv("DOUBLE_NO_GPU"))
        return 0x1008;
    if (atomic_exchange(&started, 1))
        return 0;
    table.drain = drain;
    if (!getenv("DOUBLE_HSA_UNREGISTERED"))
        rocprofiler_register_library_api_table("hsa", NULL, 0, (void *[]){&table}, 1, &(uint64_t){0});
    return table.ended ? pthread_create(&(pthread_t){0}, NULL, report_ends, NULL) : 0;
}

int hsa_system_get_info(int attribute, void *answer)
{
    *(uint16_t *)answer = attribute == 0;
    return started ? 0 : NOT_INITIALIZED;
}

uint64_t double_load_kernel(const char *name)
{
    static _Atomic uint64_t kernels;
    uint64_t kernel = ++kernels;
    if (table.loaded)
        table.loaded(kernel, name);
    return kernel;
}

void double_submit(struct work work)
{
    if (!table.enqueued)
        return;
    struct work *kept = memcpy(malloc(sizeof work), &work, sizeof work), **link = &pending;
    table.enqueued(kept);
    running++;
    pthread_mutex_lock(&held);
    while (*link && (*link)->end <= work.end)
        link = &(*link)->next;
    kept->next = *link;
    *link = kept;
    pthread_mutex_unlock(&held);
}

void *double_allocate(size_t size, int type)
{
    char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
         *start = bytes;
    if (type == hipMemoryTypeDevice || type == BY_HSA)
        start = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytes == MAP_FAILED || start == MAP_FAILED || allocation_count == MOST_ALLOCATIONS)
        return NULL;
    allocations[allocation_count] = (struct allocation){start, bytes, size, type};
    allocation_count++;
    return start;
}

static const struct allocation *allocation_at(const void *address)
{
    for (int i = 0; i < allocation_count; i++)
        if ((uintptr_t)address - (uintptr_t)allocations[i].start < allocations[i].size)
            return &allocations[i];
    return NULL;
}

int double_type_of(const void *address)
{
    const struct allocation *found = allocation_at(address);
    return found ? found->type : hipMemoryTypeUnregistered;
}

void *double_bytes_at(const void *address)
{
    const struct allocation *found = allocation_at(address);
    return found ? found->bytes + ((const char *)address - found->start) : (void *)address;
}

/* `info` begins with its size and the type: 1 for HSA's own memory. */
int hsa_amd_pointer_info(const void *address, uint32_t *info, void *allocate, void *count, void *agents)
{
    if (!started)
        return NOT_INITIALIZED;
    if (info[0] < 8 || allocate || count || agents)
        abort();
    info[1] = allocation_at(address) != NULL;
    return 0;
}

uint64_t double_hsa_copy(void *target, const void *source, size_t bytes)
{
    memcpy(double_bytes_at(target), double_bytes_at(source), bytes);
    uint64_t start = double_now() + 100000;
    struct work work = {.agent = FIRST_GPU + 1,
                        .source_agent = FIRST_GPU,
                        .start = start,
                        .end = start + 4 * bytes,
                        .bytes = bytes,
                        .source = source,
                        .target = target};
    double_submit(work);
    return work.end;
}
