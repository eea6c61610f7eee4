#include "gpu/hip/work.h"

#include "core/handles.h"
#include "gpu/hip/calls.h"
#include "gpu/hip/sdk.h"
#include "gpu/hip/streams.h"
#include "gpu/journal.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* Modulo NO_GPU, work on no known GPU counts for the first. */
enum { MOST_GPUS = 128, NO_GPU = MOST_GPUS };

atomic_bool hip_work_was_seen;
_Atomic uint64_t hip_work_in_flight;

/* A library has thousands of kernels that never run, so a name goes into the file at its first launch. */
struct kernel {
    struct entry entry;
    enum gpu_kind kind; /* GPU_UNWRITTEN for one that is not recorded */
    _Atomic uint32_t text;
    char name[];
};

static struct handle_map kernels;
static uint64_t gpus[MOST_GPUS];
static uint32_t gpu_count;
/* That of the latest kernel. */
static _Atomic uint32_t gpu_in_use = NO_GPU;

static int take_gpus(int version, const struct sdk_agent **agents, size_t count, void *unused)
{
    (void)version, (void)unused;
    for (size_t i = 0; i < count && gpu_count < MOST_GPUS; i++)
        if (agents[i]->type == AGENT_IS_GPU)
            gpus[gpu_count++] = agents[i]->id;
    return 0;
}

static void list_gpus(void)
{
    sdk.query_available_agents(AGENT_VERSION, take_gpus, sizeof(struct sdk_agent), NULL);
}

/* Its place among all of the host's GPUs. They are listed only once one has work, as on a host without the
 * driver the SDK may throw. */
static uint32_t gpu_of(uint64_t agent)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, list_gpus);
    for (uint32_t i = 0; i < gpu_count; i++)
        if (gpus[i] == agent)
            return i;
    return NO_GPU;
}

/* The runtime copies and fills with kernels of its own. Its others set up a heap, or spin for a flag. */
static enum gpu_kind kind_of(const char *name)
{
    static const char prefix[] = "__amd_rocclr_";
    if (strncmp(name, prefix, strlen(prefix)))
        return GPU_KERNEL;
    name += strlen(prefix);
    return !strncmp(name, "copy", 4) ? GPU_COPY : !strncmp(name, "fill", 4) ? GPU_MEMSET : GPU_UNWRITTEN;
}

void hip_work_name_kernel(struct sdk_event event)
{
    const struct sdk_kernel_symbol *symbol = event.payload;
    if (event.operation != KERNEL_SYMBOL_REGISTERED)
        return;
    if (event.phase == PHASE_EXIT) {
        free(map_take(&kernels, symbol->kernel));
        return;
    }
    const char *name = symbol->name ?: "";
    size_t length = strlen(name);
    if (length > 3 && !strcmp(name + length - 3, ".kd"))
        length -= 3;
    struct kernel *kernel = calloc(1, sizeof *kernel + length + 1);
    if (!kernel)
        return;
    kernel->entry.handle = symbol->kernel;
    kernel->kind = kind_of(name);
    memcpy(kernel->name, name, length);
    free(map_put(&kernels, &kernel->entry));
}

/* Its kind and name. A kernel cannot be unloaded while it is being launched. */
static struct gpu_record record_of_kernel(uint64_t id)
{
    struct shard *shard = map_lock(&kernels, id);
    struct kernel *kernel = (struct kernel *)*shard_find(shard, id);
    unlock(&shard->held);
    if (!kernel)
        return (struct gpu_record){.kind = GPU_KERNEL};
    if (kernel->kind == GPU_KERNEL && !kernel->text)
        kernel->text = journal_text(kernel->name);
    return (struct gpu_record){.kind = kernel->kind, .name = kernel->text};
}

/* Gives work its share of the call. A later part of a copy has its addresses under a correlation of its own.
 */
static void take_from_call(struct gpu_record *work, struct hip_call *call)
{
    work->correlation = call->record.correlation;
    work->context = call->record.context;
    work->stream = call->record.stream;
    if (work->kind == GPU_KERNEL)
        return;
    uint64_t done = call->bytes_enqueued;
    /* A kernel has no size, so it is given all that is left. */
    work->first = work->first ?: call->bytes > done ? call->bytes - done : 0;
    call->bytes_enqueued += work->first;
    if (work->kind != GPU_COPY)
        return;
    /* HIP may name the GPU as the agent of both ends. */
    work->flags = call->direction ?: work->flags;
    word source = call->record.first, target = call->record.second;
    if (done && done < call->bytes && (source || target)) {
        work->other = work->correlation;
        work->correlation = new_correlation();
        journal_put((struct gpu_record){.kind = GPU_CALLER,
                                        .small = SOURCE_HIP,
                                        .correlation = work->correlation,
                                        .first = source ? source + done : 0,
                                        .second = target ? target + done : 0});
    }
}

/* Work from outside HIP's known functions gets a call all the same, which says when, and whether by MPI. */
static uint32_t call_for_stray(enum gpu_kind kind, const char *function, word source, word target)
{
    enum gpu_call_kind made = kind == GPU_KERNEL ? CALL_LAUNCH : kind == GPU_COPY ? CALL_COPY : CALL_MEMSET;
    struct gpu_record call = host_call_begin(SOURCE_HIP, made, function);
    call.first = source;
    call.second = target;
    host_call_end(call);
    return call.correlation;
}

static void *keep(struct gpu_record work)
{
    struct gpu_record *kept = malloc(sizeof work);
    work.small = SOURCE_HIP;
    if (kept)
        *kept = work;
    hip_work_in_flight++;
    return kept;
}

static void finish(struct gpu_record *work, uint64_t start, uint64_t end)
{
    if (!work)
        return;
    work->start = start;
    work->end = end;
    if (work->stream == GPU_NO_STREAM)
        work->stream = hip_stream_for_engine(start, end);
    journal_put(*work);
    free(work);
    hip_work_in_flight--;
}

static void *enqueue_kernel(const struct sdk_dispatch *dispatch)
{
    hip_work_was_seen = true;
    struct gpu_record work = record_of_kernel(dispatch->kernel);
    if (!work.kind)
        return NULL;
    work.device = (gpu_in_use = gpu_of(dispatch->agent)) % NO_GPU;
    struct hip_call *call = hip_call_that_enqueues();
    if (call)
        take_from_call(&work, call);
    else {
        work.correlation = call_for_stray(work.kind, "hsa_kernel_dispatch", 0, 0);
        work.stream = hip_stream_for_queue(dispatch->queue);
    }
    return keep(work);
}

void hip_work_dispatch(struct sdk_event event, void **kept)
{
    const struct sdk_dispatch *dispatch = event.payload;
    if (event.operation == DISPATCH_ENQUEUED && event.phase == PHASE_ENTER)
        *kept = enqueue_kernel(dispatch);
    else if (event.operation == DISPATCH_COMPLETE)
        finish(*kept, dispatch->start, dispatch->end);
}

/* A copy between two GPUs belongs to the one that the process computes on. */
static uint32_t gpu_of_copy(const struct sdk_copy *copy)
{
    uint32_t source = gpu_of(copy->source_agent), target = gpu_of(copy->target_agent), own = gpu_in_use;
    if (source != NO_GPU && (target == NO_GPU || source == own))
        return source;
    return (target == NO_GPU ? own : target) % NO_GPU;
}

static void *enqueue_copy(int operation, const struct sdk_copy *copy)
{
    static const uint8_t directions[] = {[SDK_HOST_TO_HOST] = COPY_ON_HOST,
                                         [SDK_HOST_TO_DEVICE] = COPY_TO_DEVICE,
                                         [SDK_DEVICE_TO_HOST] = COPY_TO_HOST,
                                         [SDK_DEVICE_TO_DEVICE] = COPY_ON_DEVICES};
    struct gpu_record work = {.kind = GPU_COPY,
                              .flags = (size_t)operation < LENGTH(directions) ? directions[operation]
                                                                              : COPY_UNKNOWN,
                              .device = gpu_of_copy(copy),
                              .stream = GPU_NO_STREAM,
                              .first = copy->bytes};
    struct hip_call *call = hip_call_that_enqueues();
    bool has_addresses = copy->size >= sizeof *copy;
    if (call)
        take_from_call(&work, call);
    else
        work.correlation = call_for_stray(GPU_COPY, "hsa_amd_memory_async_copy",
                                          has_addresses ? copy->source : 0, has_addresses ? copy->target : 0);
    return keep(work);
}

void hip_work_copy(struct sdk_event event, void **kept)
{
    const struct sdk_copy *copy = event.payload;
    if (event.phase == PHASE_ENTER)
        *kept = enqueue_copy(event.operation, copy);
    else
        finish(*kept, copy->start, copy->end);
}
