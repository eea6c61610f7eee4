#include "gpu/opencl/order.h"

#include "gpu/journal.h"
#include "gpu/opencl/queues.h"
#include "trace/table.h"

/* The call that made an event, by its correlation and stream. An entry stays until its handle is used again.
 */
union origin {
    struct {
        uint32_t correlation, stream;
    };
    word packed;
};

static struct table origins;
static _Atomic uint32_t latest_sync;

static void remember(word event, uint32_t correlation, uint32_t stream)
{
    pthread_mutex_lock(&opencl_lock);
    table_put(&origins, event, 0, (union origin){{correlation, stream}}.packed);
    pthread_mutex_unlock(&opencl_lock);
}

static union origin origin_of(word event)
{
    pthread_mutex_lock(&opencl_lock);
    union origin origin = {.packed = table_get(&origins, event, 0)};
    pthread_mutex_unlock(&opencl_lock);
    return origin;
}

static void end_call(struct gpu_record call)
{
    if ((call.flags & ~CALL_IN_MPI) >= CALL_DEVICE_SYNC)
        latest_sync = call.correlation;
    host_call_end(call);
}

uint32_t order_latest_sync(void) { return latest_sync; }

/* Each is an instant just before the call, which keeps them apart from it and ahead of its work. */
static void write_waits(struct gpu_record call, uint32_t count, const word *events)
{
    for (uint32_t i = 0; events && i < count; i++) {
        union origin origin = origin_of(events[i]);
        if (!origin.correlation || origin.stream == call.stream)
            continue;
        struct gpu_record wait = host_call_begin(SOURCE_OPENCL, CALL_STREAM_WAIT, "wait list");
        wait.start = wait.end = call.start - (count - i);
        wait.stream = call.stream;
        wait.first = origin.correlation;
        journal_put(wait);
    }
}

void order_enqueued(const struct binding *called, const word *arguments, struct gpu_record call)
{
    const word *list = arguments + called->function->at.waits;
    write_waits(call, (uint32_t)list[0], (const word *)list[1]);
    if (list[2])
        remember(*(const word *)list[2], call.correlation, call.stream);
    end_call(call);
}

/* Passes a call on a queue on. `call` is left empty unless it succeeded and is to be recorded. */
static word timed(const struct binding *called, word *arguments, enum gpu_call_kind kind,
                  struct gpu_record *call)
{
    *call = (struct gpu_record){0};
    if (!layer_records())
        return pass_on(called, arguments);
    struct gpu_record begun = host_call_begin(SOURCE_OPENCL, kind, called->function->name);
    word status = pass_on(called, arguments);
    if (succeeded(status)) {
        *call = begun;
        call->stream = queue_stream(called->loader, arguments[0]).number;
    }
    return status;
}

word order_finish(const struct binding *called, word *arguments)
{
    struct gpu_record call;
    word status = timed(called, arguments, CALL_STREAM_SYNC, &call);
    if (call.kind)
        end_call(call);
    return status;
}

word order_marker(const struct binding *called, word *arguments)
{
    struct gpu_record call;
    word status = timed(called, arguments, CALL_EVENT_RECORD, &call);
    if (call.kind)
        order_enqueued(called, arguments, call);
    return status;
}

word order_old_marker(const struct binding *called, word *arguments)
{
    struct gpu_record call;
    word status = timed(called, arguments, CALL_EVENT_RECORD, &call);
    if (call.kind && arguments[1]) {
        remember(*(const word *)arguments[1], call.correlation, call.stream);
        end_call(call);
    }
    return status;
}

word order_old_wait(const struct binding *called, word *arguments)
{
    struct gpu_record call;
    word status = timed(called, arguments, CALL_EVENT_RECORD, &call);
    if (call.kind) {
        write_waits(call, (uint32_t)arguments[1], (const word *)arguments[2]);
        end_call(call);
    }
    return status;
}

/* Events of one queue count as the latest of them. Those of several name no stream, like a device's sync. */
word order_wait(const struct binding *called, word *arguments)
{
    if (!layer_records())
        return pass_on(called, arguments);
    struct gpu_record call = host_call_begin(SOURCE_OPENCL, CALL_EVENT_SYNC, called->function->name);
    const word *events = (const word *)arguments[1];
    union origin latest = {0};
    bool of_one_queue = true;
    /* First, since a callback may release the events meanwhile, and their handles be used again. */
    for (uint32_t i = 0; events && i < (uint32_t)arguments[0]; i++) {
        union origin origin = events[i] ? origin_of(events[i]) : (union origin){0};
        of_one_queue &= !origin.correlation || !latest.correlation || origin.stream == latest.stream;
        if (origin.correlation > latest.correlation)
            latest = origin;
    }
    if (of_one_queue && latest.correlation) {
        call.first = latest.correlation;
        call.stream = latest.stream;
    }
    word status = pass_on(called, arguments);
    end_call(call);
    return status;
}

word order_user_event(const struct binding *called, word *arguments)
{
    word event = pass_on(called, arguments);
    if (event)
        remember(event, 0, GPU_NO_STREAM);
    return event;
}
