/* A Level Zero driver with two GPUs that only keep time. Work takes effect when it is submitted, and is given
 * exact times after all that it waits for. Each queue and immediate list has an engine of its own.
 * DOUBLE_DRIVER=old has no introspection, "ancient" is too old for PTI, "none" finds no GPU, and "behind"
 * stamps work a second too early. */
#define _GNU_SOURCE
#include "double.h"

#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

typedef ze_result_t result;
#define OK ZE_RESULT_SUCCESS
#define NEVER UINT64_MAX
#define NEW(type, ...) memcpy(malloc(sizeof(type)), &(type){__VA_ARGS__}, sizeof(type))

struct pool {
    void *context;
    uint32_t flags;
};

/* Or a fence. */
struct event {
    struct pool *pool;
    _Atomic uint64_t start, end;
};

struct command {
    uint64_t ns;
    void *target;
    const void *source;
    size_t bytes;
    int pattern;
    struct event *signal, *stamped, *waits[8];
};

/* Or a queue. */
struct list {
    void *context, *device;
    bool is_immediate, is_synchronous;
    uint64_t busy_until;
    struct command commands[64];
    int count;
};

static char driver, devices[2];
static struct allocation {
    char *base;
    size_t bytes;
    ze_memory_type_t type;
    void *context, *device;
} allocations[4096];
static _Atomic int allocation_count;

static bool is(const char *kind) { return !strcmp(getenv("DOUBLE_DRIVER") ?: "", kind); }

static uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC_RAW, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static result await(uint64_t end, uint64_t timeout)
{
    for (uint64_t start = now(); now() < end; nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL))
        if (now() - start >= timeout)
            return ZE_RESULT_NOT_READY;
    return OK;
}

static result succeed(void) { return OK; }

static result destroy(void *object)
{
    free(object);
    return OK;
}

static result enumerate(char *all, uint32_t total, uint32_t *count, void **handles)
{
    *count = *count && *count < total ? *count : total;
    for (uint32_t i = 0; handles && i < *count; i++)
        handles[i] = all + i;
    return OK;
}

static result init(void) { return is("none") ? ZE_RESULT_ERROR_UNINITIALIZED : OK; }
static result get_drivers(uint32_t *count, void **all) { return init() ?: enumerate(&driver, 1, count, all); }
static result get_devices(void *of, uint32_t *count, void **all) { return enumerate(devices, 2, count, all); }
static result get_none(void *of, uint32_t *count) { return *count = 0; }
static result get_version(void *of, uint32_t *version)
{
    return !(*version = ZE_MAKE_VERSION(1, is("ancient") ? 2 : 6));
}
static result can_access_peer(void *device, void *peer, ze_bool_t *can) { return !(*can = 1); }
static result get_clocks(void *device, uint64_t *host, uint64_t *own) { return !(*host = *own = now()); }

static result get_device_properties(char *device, ze_device_properties_t *properties)
{
    bool in_hertz = properties->stype == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2;
    *properties = (ze_device_properties_t){properties->stype,
                                           properties->pNext,
                                           ZE_DEVICE_TYPE_GPU,
                                           .timerResolution = in_hertz ? 1000000000 : 1,
                                           .timestampValidBits = 64,
                                           .kernelTimestampValidBits = 64,
                                           .uuid = {{(uint8_t)(1 + device - devices)}},
                                           .name = "Stand-in GPU"};
    return OK;
}

static result get_pci(char *device, ze_pci_ext_properties_t *properties)
{
    properties->address = (ze_pci_address_ext_t){.bus = (uint32_t)(1 + device - devices)};
    return OK;
}

static result get_groups(void *device, uint32_t *count, ze_command_queue_group_properties_t *groups)
{
    if (groups)
        groups->flags =
            ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE | ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY;
    return !(*count = 1);
}

static result create_context(void *of, const void *description, void **made) { return !(*made = malloc(1)); }

static struct allocation *allocation_at(const void *address)
{
    for (int i = allocation_count; i--;)
        if ((size_t)((const char *)address - allocations[i].base) < allocations[i].bytes)
            return &allocations[i];
    return NULL;
}

static void *reachable(const void *address)
{
    const struct allocation *found = allocation_at(address);
    return (char *)address + (found && found->type == ZE_MEMORY_TYPE_DEVICE) * DEVICE_TO_BACKING;
}

static result allocate(void *context, void *device, ze_memory_type_t type, size_t bytes, void **made)
{
    size_t offset = (type == ZE_MEMORY_TYPE_DEVICE) * DEVICE_TO_BACKING;
    char *base = mmap(NULL, offset + bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (base == MAP_FAILED || mprotect(base + offset, bytes, PROT_READ | PROT_WRITE))
        return ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY;
    madvise(base + offset, bytes, MADV_NOHUGEPAGE);
    allocations[allocation_count++] = (struct allocation){ *made = base, bytes, type, context, device};
    return OK;
}

static result allocate_shared(void *context, void *a, void *b, size_t bytes, size_t c, void *device,
                              void **made)
{
    return allocate(context, device, ZE_MEMORY_TYPE_SHARED, bytes, made);
}

static result allocate_device(void *context, void *a, size_t bytes, size_t b, void *device, void **made)
{
    return allocate(context, device, ZE_MEMORY_TYPE_DEVICE, bytes, made);
}

static result allocate_host(void *context, void *a, size_t bytes, size_t b, void **made)
{
    return allocate(context, NULL, ZE_MEMORY_TYPE_HOST, bytes, made);
}

/* The handle holds only a size. */
static result open_ipc(void *context, void *device, ze_ipc_mem_handle_t handle, uint32_t flags, void **made)
{
    size_t bytes;
    memcpy(&bytes, handle.data, sizeof bytes);
    return allocate(context, device, ZE_MEMORY_TYPE_DEVICE, bytes, made);
}

static result release(void *context, void *address)
{
    struct allocation *found = allocation_at(address);
    munmap(address, (size_t)((char *)reachable(address) - found->base) + found->bytes);
    return found->bytes = 0;
}

static result get_allocation(void *context, const void *address,
                             ze_memory_allocation_properties_t *properties, void **device)
{
    const struct allocation *found = allocation_at(address);
    bool is_known = found && found->context == context;
    properties->type = is_known ? found->type : ZE_MEMORY_TYPE_UNKNOWN;
    if (device)
        *device = is_known ? found->device : NULL;
    return OK;
}

static result get_range(void *context, const void *address, void **base, size_t *bytes)
{
    const struct allocation *found = allocation_at(address);
    *base = found->base;
    return !(*bytes = found->bytes);
}

static result create_pool(void *context, const ze_event_pool_desc_t *asked, uint32_t a, void *b, void **made)
{
    return !(*made = NEW(struct pool, context, asked->flags));
}

static result get_pool_context(struct pool *pool, void **context) { return !(*context = pool->context); }
static result get_pool_flags(struct pool *pool, uint32_t *flags) { return *flags = pool->flags, OK; }
static result create_event(void *pool, void *a, void **made)
{
    return !(*made = NEW(struct event, pool, 0, NEVER));
}
static result get_event_pool(struct event *event, void **pool) { return !(*pool = event->pool); }
static result await_event(struct event *event, uint64_t timeout) { return await(event->end, timeout); }
static result query_event(struct event *event) { return await(event->end, 0); }
static result reset_event(struct event *event) { return !(event->end = NEVER); }

static ze_kernel_timestamp_result_t stamps_of(struct event *event)
{
    uint64_t lag = is("behind") ? 1000000000 : 0;
    ze_kernel_timestamp_data_t span = {event->start - lag, event->end - lag};
    return (ze_kernel_timestamp_result_t){span, span};
}

static result query_stamps(struct event *event, ze_kernel_timestamp_result_t *stamps)
{
    *stamps = stamps_of(event);
    return event->pool->flags & ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP ? query_event(event)
                                                                    : ZE_RESULT_ERROR_INVALID_ARGUMENT;
}

static result create_list(void *context, void *device, void *a, void **made)
{
    return !(*made = NEW(struct list, context, device));
}

static result create_engine(void *context, void *device, const ze_command_queue_desc_t *asked, void **made)
{
    return !(*made =
                 NEW(struct list, context, device, true, asked->mode == ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS));
}

static result reset_list(struct list *list) { return list->count = 0; }
static result await_engine(struct list *engine, uint64_t timeout)
{
    return await(engine->busy_until, timeout);
}
static result get_list_device(struct list *list, void **device) { return !(*device = list->device); }
static result get_list_context(struct list *list, void **context) { return !(*context = list->context); }
static result is_immediate(struct list *list, ze_bool_t *answer) { return *answer = list->is_immediate, OK; }

static void run(struct list *engine, const struct command *command)
{
    enum { LATENCY_NS = 1000 };
    uint64_t start = now() + LATENCY_NS;
    start = engine->busy_until > start ? engine->busy_until : start;
    for (struct event *const *wait = command->waits; *wait; wait++)
        if ((*wait)->end != NEVER && (*wait)->end > start)
            start = (*wait)->end;
    engine->busy_until = start + command->ns;
    if (command->stamped)
        *(ze_kernel_timestamp_result_t *)command->target = stamps_of(command->stamped);
    else if (command->source)
        memmove(reachable(command->target), reachable(command->source), command->bytes);
    else if (command->target)
        memset(reachable(command->target), command->pattern, command->bytes);
    if (command->signal) {
        command->signal->start = start;
        command->signal->end = engine->busy_until;
    }
}

static result append(struct list *list, struct command command, void *signal, uint32_t count, void **waits)
{
    command.signal = signal;
    for (uint32_t i = 0; i < count; i++)
        command.waits[i] = waits[i];
    if (list->is_immediate)
        run(list, &command);
    else
        list->commands[list->count++] = command;
    return list->is_synchronous ? await_engine(list, NEVER) : OK;
}

#define EVENTS void *signal, uint32_t count, void **waits
#define APPEND(...) append(list, (struct command){__VA_ARGS__}, signal, count, waits)

static result append_barrier(void *list, EVENTS) { return APPEND(0); }
static result append_signal(void *list, void *event) { return append_barrier(list, event, 0, NULL); }
static result append_wait(void *list, uint32_t count, void **all)
{
    return append_barrier(list, NULL, count, all);
}

static result append_copy(void *list, void *target, const void *source, size_t bytes, EVENTS)
{
    return target ? APPEND(NS_A_BYTE * bytes, target, source, bytes) : ZE_RESULT_ERROR_INVALID_NULL_POINTER;
}

static result append_fill(void *list, void *target, const char *pattern, size_t a, size_t bytes, EVENTS)
{
    return APPEND(NS_A_BYTE * bytes, target, NULL, bytes, *pattern);
}

static result append_kernel(void *list, void *kernel, const ze_group_count_t *groups, EVENTS)
{
    return APPEND(1000ull * groups->groupCountX);
}

static result append_stamps(void *list, uint32_t one, void **events, void *target, void *offsets, EVENTS)
{
    return APPEND(.target = target, .stamped = events[0]);
}

static result execute(struct list *queue, uint32_t count, struct list **lists, struct event *fence)
{
    for (uint32_t i = 0; i < count; i++)
        for (int j = 0; j < lists[i]->count; j++)
            run(queue, &lists[i]->commands[j]);
    return append_signal(queue, fence);
}

static result create_module(void *context, void *device, void *a, void **made)
{
    return !(*made = malloc(1));
}

static result create_kernel(void *module, const ze_kernel_desc_t *asked, void **made)
{
    return !(*made = strdup(asked->pKernelName));
}

static result get_kernel_name(const char *kernel, size_t *size, char *name)
{
    if (name)
        strcpy(name, kernel);
    return !(*size = strlen(kernel) + 1);
}

/* A table's functions by their places in ze_ddi.h, where some are newer than Debian's. */
#define TABLE(name, ...)                                                                                     \
    result zeGet##name##ProcAddrTable(uint32_t version, void **table)                                        \
    {                                                                                                        \
        void *own[] = {__VA_ARGS__};                                                                         \
        memcpy(table, own, sizeof own);                                                                      \
        return OK;                                                                                           \
    }
#define INTROSPECTION(function) is("old") ? NULL : function

TABLE(Global, init, get_drivers)
TABLE(Driver, get_drivers, get_version, succeed, [4] = get_none)
TABLE(Device, get_devices, get_none,
      get_device_properties, [5] = get_groups, [12] = can_access_peer, [14] = get_clocks, [17] = get_pci)
TABLE(Context, create_context, destroy)
TABLE(CommandQueue, create_engine, destroy, execute, await_engine, INTROSPECTION(get_none),
      INTROSPECTION(get_none))
TABLE(CommandList, create_list, create_engine, destroy, succeed,
      reset_list, [6] = append_barrier, [8] = append_copy, append_fill, [18] = append_signal,
      append_wait, [21] = append_stamps, append_kernel, [28] = await_engine, INTROSPECTION(get_list_device),
      INTROSPECTION(get_list_context), INTROSPECTION(get_none), INTROSPECTION(get_none),
      INTROSPECTION(is_immediate))
TABLE(Mem, allocate_shared, allocate_device, allocate_host, release, get_allocation,
      get_range, [7] = open_ipc, release)
TABLE(Fence, create_event, destroy, await_event, query_event, reset_event)
TABLE(EventPool, create_pool, destroy, [6] = INTROSPECTION(get_pool_context), INTROSPECTION(get_pool_flags))
TABLE(Event, create_event, destroy, [3] = await_event, query_event, reset_event,
      query_stamps, [8] = INTROSPECTION(get_event_pool))
TABLE(Module, create_module, destroy)
TABLE(Kernel, create_kernel, destroy, [3] = succeed, [10] = succeed, get_kernel_name)
