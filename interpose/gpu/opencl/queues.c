#include "gpu/opencl/queues.h"

#include "threads/roster.h"
#include "trace/table.h"

#include <stdlib.h>
#include <string.h>

/* Words of a list of properties, with its closing zero. */
enum { LONGEST_LIST = 31 };

struct queue {
    struct stream stream;
    bool hides_profiling;
    size_t list_length; /* 0 if the program gave no list */
    word list[LONGEST_LIST];
};

/* A queue stays until another has its handle, since its events outlive it. */
static struct table queues, devices;

static struct stream enrol(const struct loader *loader, word handle, struct queue queue)
{
    static uint32_t streams;
    word device = 0, type = 0;
    loader->clGetCommandQueueInfo(handle, OPENCL_QUEUE_DEVICE, sizeof device, (word)&device, 0);
    loader->clGetDeviceInfo(device, OPENCL_DEVICE_TYPE, sizeof type, (word)&type, 0);
    bool is_on_cpu = type & OPENCL_DEVICE_TYPE_CPU;
    if (is_on_cpu)
        driver_threads_compute = true;
    pthread_mutex_lock(&opencl_lock);
    if (!table_get(&devices, 1, device))
        table_put(&devices, 1, device, devices.used + 1);
    queue.stream = (struct stream){++streams, (uint32_t)table_get(&devices, 1, device) - 1, is_on_cpu};
    struct queue *kept = (struct queue *)table_get(&queues, handle, 0);
    if (kept || (kept = malloc(sizeof *kept))) {
        *kept = queue;
        table_put(&queues, handle, 0, (word)kept);
    }
    pthread_mutex_unlock(&opencl_lock);
    return queue.stream;
}

/* All zero for one that is unknown. */
static struct queue known(word handle)
{
    pthread_mutex_lock(&opencl_lock);
    const struct queue *kept = handle ? (struct queue *)table_get(&queues, handle, 0) : NULL;
    struct queue queue = kept ? *kept : (struct queue){0};
    pthread_mutex_unlock(&opencl_lock);
    return queue;
}

struct stream queue_stream(const struct loader *loader, word queue)
{
    struct stream stream = known(queue).stream;
    return stream.number ? stream : enrol(loader, queue, (struct queue){0});
}

static bool lacks_profiling(word properties)
{
    return !(properties & (OPENCL_QUEUE_PROFILING_ENABLE | OPENCL_QUEUE_ON_DEVICE));
}

/* A driver that refuses `changed` properties is asked again, so the program gets the answer to its own. */
static word create(const struct binding *called, word *arguments, struct queue queue, word changed)
{
    word given = arguments[2], handle = 0;
    if (layer_records() && queue.hides_profiling) {
        arguments[2] = changed;
        handle = pass_on(called, arguments);
    }
    if (!handle) {
        queue.hides_profiling = false;
        arguments[2] = given;
        handle = pass_on(called, arguments);
    }
    if (handle)
        enrol(called->loader, handle, queue);
    return handle;
}

word queue_create(const struct binding *called, word *arguments)
{
    return create(called, arguments, (struct queue){.hides_profiling = lacks_profiling(arguments[2])},
                  arguments[2] | OPENCL_QUEUE_PROFILING_ENABLE);
}

word queue_create_with_list(const struct binding *called, word *arguments)
{
    const word *given = (const word *)arguments[2];
    size_t length = 0;
    while (given && given[length])
        length += 2;
    if (length >= LONGEST_LIST)
        return create(called, arguments, (struct queue){0}, 0);
    struct queue queue = {.list_length = given ? length + 1 : 0};
    word changed[LONGEST_LIST + 2] = {0};
    size_t at = length;
    for (size_t i = 0; i < length; i++) {
        queue.list[i] = changed[i] = given[i];
        if (i % 2 == 0 && given[i] == OPENCL_QUEUE_PROPERTIES)
            at = i;
    }
    queue.hides_profiling = lacks_profiling(changed[at + 1]);
    changed[at] = OPENCL_QUEUE_PROPERTIES;
    changed[at + 1] |= OPENCL_QUEUE_PROFILING_ENABLE;
    return create(called, arguments, queue, (word)changed);
}

word queue_info(const struct binding *called, word *arguments)
{
    struct queue queue = known(arguments[0]);
    uint32_t asked = (uint32_t)arguments[1];
    void *answer = (void *)arguments[3];
    size_t size = 0, *size_out = (size_t *)arguments[4];
    /* A driver before OpenCL 3.0 knows no such list, and the one of clCreateCommandQueue is empty. */
    if (queue.hides_profiling && asked == OPENCL_QUEUE_PROPERTIES_ARRAY &&
        !called->loader->clGetCommandQueueInfo(arguments[0], asked, 0, 0, (word)&size) && size) {
        size = queue.list_length * sizeof *queue.list;
        if (answer && arguments[2] < size)
            return (word)OPENCL_INVALID_VALUE;
        if (answer)
            memcpy(answer, queue.list, size);
        if (size_out)
            *size_out = size;
        return 0;
    }
    word status = pass_on(called, arguments);
    if (queue.hides_profiling && asked == OPENCL_QUEUE_PROPERTIES && answer && succeeded(status))
        *(uint64_t *)answer &= ~(uint64_t)OPENCL_QUEUE_PROFILING_ENABLE;
    return status;
}

word queue_profiling_info(const struct binding *called, word *arguments)
{
    word queue = 0;
    called->loader->clGetEventInfo(arguments[0], OPENCL_EVENT_COMMAND_QUEUE, sizeof queue, (word)&queue, 0);
    return known(queue).hides_profiling ? (word)OPENCL_PROFILING_INFO_NOT_AVAILABLE
                                        : pass_on(called, arguments);
}
