/* A stand-in for rocprofiler-sdk's callback tracing, with the layouts of ROCm 6.2 (0.4) or 7.0 (1.0).
 * DOUBLE_SDK makes it misbehave: "refuses" to start, is "too-new", or "loses" the end of every copy. */
#include "double.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { HIP_RUNTIME_API = 5, CODE_OBJECT = 10, KERNEL_DISPATCH = 12, MEMORY_COPY = 13, KINDS = 15 };
enum { ERROR = 1, TOOLS = 2, FIRST_FUNCTION = ROCM * 10, QUEUE = 5 };

typedef struct {
    uint64_t context_id, thread_id;
    struct {
        uint64_t internal, external;
#if ROCM >= 7
        uint64_t ancestor;
#endif
    } correlation_id;
    int kind, operation, phase;
    void *payload;
} record_t;
typedef void callback_t(record_t record, uint64_t *user_data, void *callback_data);

typedef struct {
    size_t size;
    int (*initialize)(void *finalize, void *data);
    void (*finalize)(void *data);
    void *tool_data;
} tool_t;
typedef tool_t *configure_t(uint32_t version, const char *runtime_version, uint32_t priority, void *client);

static const char *const functions[] = {
    "hipDeviceSynchronize",     "hipEventRecord",    "hipEventSynchronize",
    "hipLaunchKernel",          "hipMalloc",         "hipMemcpy",
    "hipMemcpyAsync",           "hipMemset",         "hipMemsetD32Async",
    "hipPointerGetAttributes",  "hipSetDevice",      "hipStreamSynchronize",
    "hipStreamSynchronize_spt", "hipStreamWaitEvent"};
enum { FUNCTIONS = sizeof functions / sizeof *functions };

static struct context {
    int is_active;
    callback_t *callbacks[KINDS];
    char wanted[FUNCTIONS];
} contexts[TOOLS];
static int context_count, is_initializing;
static tool_t *tools[TOOLS];
static struct hsa_table *hsa;

static int mode_is(const char *mode) { return getenv("DOUBLE_SDK") && !strcmp(getenv("DOUBLE_SDK"), mode); }

int rocprofiler_get_version(uint32_t *major, uint32_t *minor, uint32_t *patch)
{
    *major = mode_is("too-new") ? 2 : ROCM >= 7;
    *minor = ROCM >= 7 ? 0 : 4;
    *patch = 0;
    return 0;
}

int rocprofiler_get_timestamp(uint64_t *time)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    *time = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    return 0;
}

int rocprofiler_create_context(uint64_t *context)
{
    *context = context_count++;
    return is_initializing ? 0 : ERROR;
}

int rocprofiler_start_context(uint64_t context)
{
    return (contexts[context].is_active = !mode_is("refuses")) ? 0 : ERROR;
}

int rocprofiler_configure_callback_tracing_service(uint64_t context, int kind, const int32_t *operations,
                                                   size_t count, callback_t *callback, void *data)
{
    if (!is_initializing || contexts[context].callbacks[kind] || data)
        return ERROR;
    contexts[context].callbacks[kind] = callback;
    for (size_t i = 0; kind == HIP_RUNTIME_API && i < (count ?: FUNCTIONS); i++)
        contexts[context].wanted[count ? (size_t)operations[i] - FIRST_FUNCTION : i] = 1;
    return 0;
}

int rocprofiler_iterate_callback_tracing_kind_operations(int kind, int (*visit)(int, int32_t, void *),
                                                         void *data)
{
    for (int i = 0; kind == HIP_RUNTIME_API && i < FUNCTIONS && !visit(kind, FIRST_FUNCTION + i, data); i++)
        ;
    return 0;
}

int rocprofiler_query_callback_tracing_kind_operation_name(int kind, int32_t operation, const char **name,
                                                           uint64_t *length)
{
    *name = functions[operation - FIRST_FUNCTION];
    if (length)
        *length = strlen(*name);
    return kind == HIP_RUNTIME_API ? 0 : ERROR;
}

/* The real one may throw on a host with no GPU. */
int rocprofiler_query_available_agents(int version, int (*take)(int, const void **, size_t, void *),
                                       size_t size, void *data)
{
    static const struct {
        uint64_t size, id;
        int type;
        char rest[280];
    } agents[] = {{sizeof *agents, CPU, 1, ""},
                  {sizeof *agents, FIRST_GPU, 2, ""},
                  {sizeof *agents, FIRST_GPU + 1, 2, ""}};
    if (getenv("DOUBLE_NO_GPU"))
        abort();
    if (version != 1 || size > sizeof *agents)
        return ERROR;
    return take(version, (const void *[]){&agents[0], &agents[1], &agents[2]}, 3, data);
}

static void tell(int kind, int operation, int phase, void *payload, uint64_t *user_data)
{
    for (int i = 0; i < context_count; i++) {
        record_t record = {
            .context_id = i, .kind = kind, .operation = operation, .phase = phase, .payload = payload};
        memset(&record.correlation_id, 0x55, sizeof record.correlation_id);
        if (contexts[i].is_active && contexts[i].callbacks[kind] &&
            (kind != HIP_RUNTIME_API || contexts[i].wanted[operation - FIRST_FUNCTION]))
            contexts[i].callbacks[kind](record, user_data ? &user_data[i] : &(uint64_t){0}, NULL);
    }
}

static void called(const char *function, int phase, const void *arguments, size_t size)
{
    struct {
        uint64_t size;
        char args[112], retval[24];
    } data;
    memset(&data, 0x55, sizeof data);
    data.size = sizeof data;
    memcpy(data.args, arguments, size);
    for (int i = 0; i < FUNCTIONS; i++)
        if (!strcmp(function, functions[i]))
            tell(HIP_RUNTIME_API, FIRST_FUNCTION + i, phase, &data, NULL);
}

static void loaded(uint64_t kernel, const char *name)
{
    uint64_t code_object[10] = {sizeof code_object, kernel, 0x55, 0x55};
    tell(CODE_OBJECT, 1, PHASE_ENTER, code_object, NULL);
    struct {
        uint64_t size, kernel_id, code_object_id;
        const char *kernel_name;
    } symbol = {sizeof symbol, kernel, 1, name};
    tell(CODE_OBJECT, 2, PHASE_ENTER, &symbol, NULL);
}

/* Every stream shares one queue. */
static void tell_of_kernel(struct work *work, int has_ended)
{
    struct {
        uint64_t size, start_timestamp, end_timestamp;
        struct {
            uint64_t size, agent_id, queue_id, kernel_id;
        } dispatch_info;
    } data = {
        sizeof data, has_ended * work->start, has_ended * work->end, {72, work->agent, QUEUE, work->kernel}};
    tell(KERNEL_DISPATCH, 1 + has_ended, has_ended ? PHASE_NONE : PHASE_ENTER, &data, work->user_data);
    if (!has_ended)
        tell(KERNEL_DISPATCH, 1, PHASE_EXIT, &data, work->user_data);
}

static void tell_of_copy(struct work *work, int has_ended)
{
    struct {
        uint64_t size, start_timestamp, end_timestamp, dst_agent_id, src_agent_id, bytes;
        const void *dst_address, *src_address; /* beyond `size` in ROCm 6.2 */
    } data = {ROCM >= 7 ? 64 : 48,   has_ended * work->start,
              has_ended * work->end, work->agent,
              work->source_agent,    work->bytes,
              work->target,          work->source};
    int operation = work->agent == CPU          ? DEVICE_TO_HOST
                    : work->source_agent == CPU ? HOST_TO_DEVICE
                                                : DEVICE_TO_DEVICE;
    if (!has_ended || !mode_is("loses"))
        tell(MEMORY_COPY, operation, has_ended ? PHASE_EXIT : PHASE_ENTER, &data, work->user_data);
}

static void enqueued(struct work *work) { (work->kernel ? tell_of_kernel : tell_of_copy)(work, 0); }
static void ended(struct work *work) { (work->kernel ? tell_of_kernel : tell_of_copy)(work, 1); }

static void finalize(void)
{
    if (hsa)
        hsa->drain();
    for (int i = 0; i < TOOLS; i++)
        if (tools[i] && tools[i]->finalize)
            tools[i]->finalize(tools[i]->tool_data);
}

static void initialize(void)
{
    const char *named = getenv("ROCP_TOOL_LIBRARIES");
    configure_t *found[TOOLS] = {named ? dlsym(dlopen(named, RTLD_LAZY), "rocprofiler_configure") : NULL,
                                 dlsym(RTLD_DEFAULT, "rocprofiler_configure")};
    atexit(finalize);
    is_initializing = 1;
    for (int i = 0; i < TOOLS; i++)
        tools[i] = found[i] ? found[i](ROCM >= 7 ? 10000 : 400, "", i, (uint64_t[3]){0}) : NULL;
    for (int i = 0; i < TOOLS; i++)
        if (tools[i])
            tools[i]->initialize(NULL, tools[i]->tool_data);
    is_initializing = 0;
}

int rocprofiler_set_api_table(const char *name, uint64_t version, uint64_t instance, void **tables,
                              uint64_t count)
{
    (void)version, (void)instance, (void)count;
    static int is_initialized;
    if (!is_initialized++)
        initialize();
    if (!strcmp(name, "hip"))
        ((struct hip_table *)*tables)->called = called;
    if (!strcmp(name, "hsa")) {
        hsa = *tables;
        *hsa = (struct hsa_table){loaded, enqueued, ended, hsa->drain};
    }
    return 0;
}
