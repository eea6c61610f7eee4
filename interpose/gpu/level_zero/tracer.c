#include "gpu/level_zero/tracer.h"

#include "gpu/journal.h"
#include "gpu/level_zero/abi.h"
#include "gpu/level_zero/allocations.h"
#include "gpu/level_zero/loader.h"
#include "gpu/level_zero/pti.h"
#include "gpu/level_zero/streams.h"

#include <errno.h>

struct traced;
/* The layer does not trace the calls that these make. PTI's callbacks come after ours, and swap arguments. */
struct handler {
    /* False if the call needs no `after`. */
    bool (*before)(const struct traced *, void *const *arguments);
    void (*after)(const struct traced *, void *const *arguments, bool succeeded);
};

struct traced {
    const char *name;
    const struct handler *handler;
    int kind;
    struct positions at;
};

static int (*get_address_range)(word context, word address, word *base, size_t *bytes);

static word value_at(void *const *arguments, int position)
{
    return position ? *(const word *)arguments[position - 1] : 0;
}

static struct handles handles_at(void *const *arguments, int position)
{
    const word *all = position ? (const word *)value_at(arguments, position + 1) : NULL;
    return (struct handles){all, all ? *(const uint32_t *)arguments[position - 1] : 0};
}

#define ARGUMENT(role) value_at(arguments, function->at.role)
#define MADE (*(const word *)ARGUMENT(made))

static void number_devices(const struct traced *function, void *const *arguments, bool succeeded)
{
    const word *devices = (const word *)value_at(arguments, function->at.devices + 1);
    for (uint32_t i = 0; succeeded && devices && i < *(const uint32_t *)ARGUMENT(devices); i++)
        streams_device_number(devices[i]);
}

/* Not at zeInit: hwloc and MPI call that only to count the devices. */
static bool prepare(const struct traced *function, void *const *arguments)
{
    (void)function, (void)arguments;
    if (journal_open() && journal_is_recording())
        pti_start();
    return true;
}

static void add_stream(const struct traced *function, void *const *arguments, bool succeeded)
{
    const struct ze_command_queue_desc *description = (const void *)ARGUMENT(description);
    if (succeeded)
        streams_add(MADE, ARGUMENT(device),
                    description && description->mode == ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS);
}

static void add_list(const struct traced *function, void *const *arguments, bool succeeded)
{
    if (succeeded)
        streams_add_list(MADE);
}

static void reset_list(const struct traced *function, void *const *arguments, bool succeeded)
{
    if (succeeded)
        streams_reset_list(ARGUMENT(on));
}

/* This and the freeing of memory come before the call, after which another thread may get the same value. */
static bool forget(const struct traced *function, void *const *arguments)
{
    streams_forget(ARGUMENT(on));
    return false;
}

static bool begin_submit(const struct traced *function, void *const *arguments)
{
    if (!journal_is_recording())
        return false;
    streams_begin_submit(&(struct submitting){.function = function->name,
                                              .kind = function->kind,
                                              .on = ARGUMENT(on),
                                              .signal = ARGUMENT(signal),
                                              .source = ARGUMENT(source),
                                              .target = ARGUMENT(target),
                                              .waits = handles_at(arguments, function->at.waits),
                                              .lists = handles_at(arguments, function->at.lists)});
    return true;
}

static void end_submit(const struct traced *function, void *const *arguments, bool succeeded)
{
    (void)function, (void)arguments;
    if (succeeded)
        streams_end_submit();
}

static bool begin_sync(const struct traced *function, void *const *arguments)
{
    bool is_poll = function->at.timeout && !ARGUMENT(timeout);
    if (is_poll || !journal_is_recording())
        return false;
    streams_begin_sync(function->name, function->kind, ARGUMENT(on));
    return true;
}

static void end_sync(const struct traced *function, void *const *arguments, bool succeeded)
{
    (void)function, (void)arguments;
    streams_end_sync(succeeded);
}

static void add_allocation(const struct traced *function, void *const *arguments, bool succeeded)
{
    if (!succeeded || !MADE)
        return;
    word address = MADE;
    size_t bytes = ARGUMENT(bytes);
    if (!function->at.bytes && get_address_range)
        get_address_range(ARGUMENT(on), address, &address, &bytes);
    allocations_add(ARGUMENT(on), address, bytes, function->kind);
}

static bool remove_allocation(const struct traced *function, void *const *arguments)
{
    allocations_remove(ARGUMENT(address));
    return false;
}

static bool remove_allocations(const struct traced *function, void *const *arguments)
{
    allocations_remove_all(ARGUMENT(on));
    return false;
}

static const struct handler numbering = {NULL, number_devices}, preparing = {prepare, NULL};
static const struct handler making_stream = {prepare, add_stream}, making_list = {prepare, add_list};
static const struct handler resetting = {NULL, reset_list}, destroying = {forget, NULL};
static const struct handler submitting = {begin_submit, end_submit}, syncing = {begin_sync, end_sync};
static const struct handler allocating = {NULL, add_allocation};
static const struct handler freeing = {remove_allocation, NULL}, freeing_all = {remove_allocations, NULL};

static void enter(const struct traced *function, void *const *arguments, void **call_data)
{
    int programs_errno = errno;
    const struct handler *handler = function->handler;
    bool goes_on = (!handler->before || handler->before(function, arguments)) && handler->after;
    *call_data = goes_on ? (void *)function : NULL;
    errno = programs_errno;
}

static void leave(void *const *arguments, int result, void *user_data, void **call_data)
{
    (void)user_data;
    int programs_errno = errno;
    const struct traced *function = *call_data;
    if (function)
        function->handler->after(function, arguments, !result);
    errno = programs_errno;
}

#define DEFINE(name, handler, kind, ...)                                                                     \
    static void enter_##name(void *const *arguments, int result, void *user_data, void **call_data)          \
    {                                                                                                        \
        (void)result, (void)user_data;                                                                       \
        static const struct traced function = {"ze" #name, &handler, kind, {__VA_ARGS__}};                   \
        enter(&function, arguments, call_data);                                                              \
    }
TRACED_FUNCTIONS(DEFINE)

/* A loader that cannot trace a function is too old to have it. */
static bool listen(word tracer, const char *registrar, tracer_callback *prologue)
{
    int (*add)(word, int, tracer_callback *) = loader_function(registrar);
    return add && !add(tracer, ZEL_REGISTER_PROLOGUE, prologue) && !add(tracer, ZEL_REGISTER_EPILOGUE, leave);
}

bool tracer_start(void)
{
    int (*create)(const struct zel_tracer_desc *, word *) = loader_function("zelTracerCreate");
    int (*set_enabled)(word, uint8_t) = loader_function("zelTracerSetEnabled");
    get_address_range = loader_function("zeMemGetAddressRange");
    static char user_data; /* the layer wants some */
    word tracer;
    if (!create || !set_enabled ||
        create(&(struct zel_tracer_desc){ZEL_STRUCTURE_TYPE_TRACER_EXP_DESC, NULL, &user_data}, &tracer))
        return false;
    bool listens = false;
#define LISTEN(name, ...) listens |= listen(tracer, "zelTracer" #name "RegisterCallback", enter_##name);
    TRACED_FUNCTIONS(LISTEN)
    return listens && !set_enabled(tracer, true);
}
