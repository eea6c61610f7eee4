#include "gpu/opencl/work.h"

#include "gpu/journal.h"
#include "gpu/opencl/memory.h"
#include "gpu/opencl/order.h"
#include "gpu/opencl/queues.h"
#include "gpu/opencl/timing.h"

#include <stdlib.h>

/* A call on its way through. Its pointers are read only once the driver has accepted them. */
struct enqueue {
    const struct binding *called;
    word *arguments;
    struct gpu_record call; /* empty while nothing is recorded */
    word own_event;         /* where the program asks for none */
};

static word argument(const struct enqueue *enqueue, unsigned place)
{
    return place ? enqueue->arguments[place] : 0;
}

static word enqueued(struct enqueue *enqueue, enum gpu_call_kind kind)
{
    const struct opencl_function *function = enqueue->called->function;
    word *event = &enqueue->arguments[function->at.waits + 2];
    if (!layer_records())
        return pass_on(enqueue->called, enqueue->arguments);
    if ((uint32_t)argument(enqueue, function->at.blocking))
        kind = CALL_BLOCKING_COPY;
    word programs = *event;
    *event = programs ? programs : (word)&enqueue->own_event;
    enqueue->call = host_call_begin(SOURCE_OPENCL, kind, function->name);
    word result = pass_on(enqueue->called, enqueue->arguments);
    *event = programs;
    return result;
}

/* After a call that succeeded. `work` is empty if the device has nothing to do. */
static void record(struct enqueue *enqueue, struct gpu_record work)
{
    if (!enqueue->call.kind)
        return;
    const struct loader *loader = enqueue->called->loader;
    const word *programs = (const word *)enqueue->arguments[enqueue->called->function->at.waits + 2];
    word event = programs ? *programs : enqueue->own_event;
    struct stream stream = queue_stream(loader, enqueue->arguments[0]);
    work.small = SOURCE_OPENCL;
    work.correlation = enqueue->call.correlation;
    work.device = stream.device;
    work.stream = enqueue->call.stream = stream.number;
    if (work.kind == GPU_KERNEL)
        work.flags = stream.is_on_cpu ? KERNEL_ON_CPU : 0;
    if (work.kind && programs)
        loader->clRetainEvent(event, 0, 0, 0, 0);
    if (work.kind)
        timing_follow(loader, event, work, enqueue->call.start);
    else if (!programs)
        loader->clReleaseEvent(event, 0, 0, 0, 0);
    order_enqueued(enqueue->called, enqueue->arguments, enqueue->call);
}

static uint64_t bytes_of(const struct enqueue *enqueue)
{
    struct places at = enqueue->called->function->at;
    const size_t *region = (const size_t *)argument(enqueue, at.region);
    if (!region)
        return argument(enqueue, at.bytes);
    size_t element = 1;
    if (at.image)
        enqueue->called->loader->clGetImageInfo(argument(enqueue, at.image), OPENCL_IMAGE_ELEMENT_SIZE,
                                                sizeof element, (word)&element, 0);
    return region[0] * region[1] * region[2] * element;
}

static uint32_t name_of(const struct loader *loader, word kernel)
{
    size_t size = 0;
    loader->clGetKernelInfo(kernel, OPENCL_KERNEL_FUNCTION_NAME, 0, 0, (word)&size);
    char *name = calloc(size + 1, 1);
    if (name)
        loader->clGetKernelInfo(kernel, OPENCL_KERNEL_FUNCTION_NAME, size, (word)name, 0);
    uint32_t number = journal_text(name);
    free(name);
    return number;
}

word work_kernel(const struct binding *called, word *arguments)
{
    struct enqueue enqueue = {.called = called, .arguments = arguments};
    word status = enqueued(&enqueue, CALL_LAUNCH), kernel = argument(&enqueue, called->function->at.kernel);
    if (succeeded(status) && enqueue.call.kind)
        record(&enqueue, (struct gpu_record){.kind = GPU_KERNEL,
                                             .name = kernel ? name_of(called->loader, kernel)
                                                            : journal_text("native kernel")});
    return status;
}

static bool is_on_device(word address)
{
    enum memory_kind kind = memory_kind_in_opencl(address);
    return kind == MEMORY_DEVICE || kind == MEMORY_MANAGED;
}

static enum gpu_direction direction_between(word source, word target)
{
    if (is_on_device(source))
        return is_on_device(target) ? COPY_ON_DEVICES : COPY_TO_HOST;
    return is_on_device(target) ? COPY_TO_DEVICE : COPY_ON_HOST;
}

word work_copy(const struct binding *called, word *arguments)
{
    struct enqueue enqueue = {.called = called, .arguments = arguments};
    word status = enqueued(&enqueue, CALL_COPY);
    word source = enqueue.call.first = argument(&enqueue, called->function->at.source);
    word target = enqueue.call.second = argument(&enqueue, called->function->at.target);
    if (succeeded(status))
        record(&enqueue, (struct gpu_record){.kind = GPU_COPY,
                                             .flags = source && target ? direction_between(source, target)
                                                                       : called->function->direction,
                                             .first = bytes_of(&enqueue)});
    return status;
}

word work_fill(const struct binding *called, word *arguments)
{
    struct enqueue enqueue = {.called = called, .arguments = arguments};
    word status = enqueued(&enqueue, CALL_MEMSET);
    if (succeeded(status))
        record(&enqueue, (struct gpu_record){.kind = GPU_MEMSET, .first = bytes_of(&enqueue)});
    return status;
}

static bool is_pinned(const struct loader *loader, word object)
{
    uint64_t flags = 0;
    loader->clGetMemObjectInfo(object, OPENCL_MEM_FLAGS, sizeof flags, (word)&flags, 0);
    return flags & OPENCL_MEM_ALLOC_HOST_PTR;
}

/* A map copies to the host, and an unmap back. Where the two share memory, that takes next to no time. */
word work_map(const struct binding *called, word *arguments)
{
    struct enqueue enqueue = {.called = called, .arguments = arguments};
    struct places at = called->function->at;
    word result = enqueued(&enqueue, CALL_COPY), flags = arguments[at.flags];
    bool is_svm = at.target;
    if (is_svm ? !succeeded(result) : !result)
        return result;
    struct mapping mapping = {.address = is_svm ? arguments[at.target] : result,
                              .bytes = bytes_of(&enqueue),
                              .kind = !is_svm && is_pinned(called->loader, arguments[1]) ? MEMORY_PINNED
                                                                                         : MEMORY_HOST,
                              .is_written = flags != OPENCL_MAP_READ};
    memory_mapped(mapping);
    enqueue.call.second = mapping.address;
    record(&enqueue,
           (struct gpu_record){.kind = flags & OPENCL_MAP_WRITE_INVALIDATE_REGION ? GPU_UNWRITTEN : GPU_COPY,
                               .flags = COPY_TO_HOST,
                               .first = mapping.bytes});
    return result;
}

word work_unmap(const struct binding *called, word *arguments)
{
    struct enqueue enqueue = {.called = called, .arguments = arguments};
    word status = enqueued(&enqueue, CALL_COPY);
    if (!succeeded(status))
        return status;
    struct mapping mapping = memory_unmapped(arguments[called->function->at.source]);
    enqueue.call.first = mapping.address;
    record(&enqueue, (struct gpu_record){.kind = mapping.is_written ? GPU_COPY : GPU_UNWRITTEN,
                                         .flags = COPY_TO_DEVICE,
                                         .first = mapping.bytes});
    return status;
}
