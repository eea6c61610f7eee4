#include "gpu/hip/sdk.h"

#include "core/elf.h"
#include "gpu/backend.h"
#include "gpu/hip/calls.h"
#include "gpu/hip/work.h"
#include "gpu/journal.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct sdk sdk;

static const char *_Atomic problem =
    "rocprofiler-sdk did not start the recorder; run without other profilers, "
    "and with no ROCPROFILER_REGISTER_ variable set";

const char *sdk_problem(void) { return problem; }

/* `kept` is the SDK's word for one call, kernel or copy, from its first event to its last. */
static void handle(struct sdk_event event, void **kept)
{
    int programs_errno = errno;
    if (journal_is_recording())
        switch (event.kind) {
        case TRACE_HIP_CALLS: hip_calls_handle(event); break;
        case TRACE_CODE_OBJECTS: hip_work_name_kernel(event); break;
        case TRACE_DISPATCHES: hip_work_dispatch(event, kept); break;
        case TRACE_COPIES: hip_work_copy(event, kept); break;
        }
    errno = programs_errno;
}

static void handle_0(struct sdk_record_0 record, void **kept, void *unused)
{
    (void)unused;
    handle(record.event, kept);
}

static void handle_1(struct sdk_record_1 record, void **kept, void *unused)
{
    (void)unused;
    handle(record.event, kept);
}

/* With no operations, to all of the kind. */
static int subscribe(uint64_t context, int kind, const int32_t *operations, size_t count)
{
    void (*callback)(void) = sdk.version < SDK_1_0 ? (void (*)(void))handle_0 : (void (*)(void))handle_1;
    return sdk.configure_callback_tracing_service(context, kind, operations, count, callback, NULL);
}

static void collect(bool last)
{
    if (last && hip_has_launched && !hip_work_was_seen)
        backend_gives_up(SOURCE_HIP,
                         "rocprofiler-sdk saw HIP's launches but no kernel; take the SDK, HIP and "
                         "HSA from one ROCm");
}

static int initialize(void *finalize_early, void *unused)
{
    (void)finalize_early, (void)unused;
    uint64_t context = 0;
    const int32_t *functions;
    size_t count = hip_calls_choose(&functions);
    if (!count || sdk.create_context(&context) || subscribe(context, TRACE_HIP_CALLS, functions, count) ||
        subscribe(context, TRACE_CODE_OBJECTS, NULL, 0) || subscribe(context, TRACE_DISPATCHES, NULL, 0) ||
        subscribe(context, TRACE_COPIES, NULL, 0) || sdk.start_context(context)) {
        problem = "rocprofiler-sdk refused to trace; check that rocprofv3 works on this host";
        return -1;
    }
    backend_started(SOURCE_HIP, sdk.version, sdk.get_timestamp, collect);
    problem = NULL;
    return 0;
}

/* At exit, after the recorder's own handler. The SDK has just waited for the work that was running. */
static void finalize(void *unused)
{
    (void)unused;
    if (hip_work_in_flight)
        journal_put(
            (struct gpu_record){.kind = GPU_DROPPED, .small = SOURCE_HIP, .first = hip_work_in_flight});
    journal_flush(false);
}

struct sdk_tool *overlaptrace_rocprofiler_configure(void)
{
    static struct sdk_tool tool = {sizeof tool, initialize, finalize, NULL};
    return sdk.version && journal_open() ? &tool : NULL;
}

/* Two copies would fight over the runtimes, and the one in their own folder is the one that suits them. */
static void *open_sdk(const void *registry, const char *chosen)
{
    static const char *const names[] = {"librocprofiler-sdk.so.1", "librocprofiler-sdk.so.0",
                                        "librocprofiler-sdk.so"};
    void *library = NULL;
    for (size_t i = 0; !library && i < LENGTH(names); i++)
        library = dlopen(names[i], RTLD_LAZY | RTLD_NOLOAD);
    if (chosen)
        return library ?: dlopen(chosen, RTLD_LAZY);
    for (size_t i = 0; !library && i < LENGTH(names); i++)
        library = elf_open_beside((word)registry, names[i], RTLD_LAZY);
    for (size_t i = 0; !library && i < LENGTH(names); i++)
        library = dlopen(names[i], RTLD_LAZY);
    return library;
}

/* Its version is 0 unless it can be used. */
static struct sdk functions_of(void *library)
{
    struct sdk found = {0};
    uint32_t major, minor, patch;
#define FIND(name) (*(void **)&found.name = dlsym(library, "rocprofiler_" #name))
    if (FIND(get_version) && FIND(get_timestamp) && FIND(create_context) && FIND(start_context) &&
        FIND(configure_callback_tracing_service) && FIND(iterate_callback_tracing_kind_operations) &&
        FIND(query_callback_tracing_kind_operation_name) && FIND(query_available_agents) &&
        !found.get_version(&major, &minor, &patch)) {
        uint32_t version = 10000 * major + 100 * minor + patch;
        if ((version >= SDK_0_4 && version < SDK_0_7) || (version >= SDK_1_0 && version < SDK_2_0))
            found.version = version;
    }
    return found;
}

/* rocprofiler-register takes an SDK that is visible, and then has no search that could fail. */
static bool make_visible(void *library)
{
    Dl_info home;
    void *entry = dlsym(library, "rocprofiler_set_api_table");
    return entry && dladdr(entry, &home) && dlopen(home.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
}

static const char *offer(const void *registry)
{
    const char *chosen = getenv("OVERLAPTRACE_ROCPROFILER");
    chosen = chosen && *chosen ? chosen : NULL;
    void *library = open_sdk(registry, chosen);
    if (!library)
        return chosen
                   ? "the library that OVERLAPTRACE_ROCPROFILER names cannot be loaded; correct its path"
                   : "librocprofiler-sdk was not found or cannot be loaded; install ROCm's rocprofiler-sdk, "
                     "or set OVERLAPTRACE_ROCPROFILER to its path" IF_UNUSED;
    struct sdk found = functions_of(library);
    if (!found.version || !make_visible(library))
        return "librocprofiler-sdk is not a working one of version 0.4 to 0.6 or 1.x (ROCm 6.2 or later); "
               "set "
               "OVERLAPTRACE_ROCPROFILER to one that is";
    if (!sdk.version)
        sdk = found;
    if (!elf_open_beside((word)&sdk, "liboverlaptrace-rocm.so", RTLD_LAZY | RTLD_GLOBAL))
        return "liboverlaptrace-rocm.so is not beside the recorder; install overlaptrace again";
    return NULL;
}

/* A thread may come here from a constructor, with the loader's lock, so none waits for another: each makes
 * the offer unless one has finished. Loading the SDK may bring the same thread back. */
void sdk_offer(const void *registry)
{
    static atomic_bool finished;
    static _Thread_local bool begun;
    if (finished || begun)
        return;
    begun = true;
    const char *failure = offer(registry);
    if (failure)
        problem = failure;
    finished = true;
}
