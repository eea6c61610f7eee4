#include "gpu/level_zero/streams.h"

#include "core/handles.h"
#include "gpu/backend.h"
#include "gpu/level_zero/pti.h"
#include "gpu/level_zero/submissions.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct array {
    char *bytes;
    size_t size, capacity;
};

struct object {
    struct entry entry;
    enum { OBJECT_DEVICE, OBJECT_STREAM, OBJECT_LIST, OBJECT_EVENT } type;
    bool is_synchronous;
    uint32_t device;
    uint32_t stream, correlation;          /* of an event or a fence: the last call that will signal it */
    struct array commands, signals, waits; /* of a regular list */
};

static struct shard objects;
static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;

static _Thread_local struct {
    struct submitting what;
    struct gpu_record record;
    uint64_t began;
} under_way;

/* Out of memory, a command is left out. PTI's record of it is then kept, with no addresses. */
static void extend(struct array *array, const void *bytes, size_t size)
{
    if (array->size + size > array->capacity) {
        char *grown = realloc(array->bytes, 2 * (array->size + size));
        if (!grown)
            return;
        array->bytes = grown;
        array->capacity = 2 * (array->size + size);
    }
    if (size)
        memcpy(array->bytes + array->size, bytes, size);
    array->size += size;
}

static struct handles handles_in(const struct array *array)
{
    return (struct handles){(const word *)array->bytes, (uint32_t)(array->size / sizeof(word))};
}

static struct object *find(word handle, unsigned type)
{
    struct object *object = (struct object *)*shard_find(&objects, handle);
    return object && object->type == type ? object : NULL;
}

static void forget(word handle)
{
    struct entry **link = shard_find(&objects, handle);
    struct object *object = (struct object *)*link;
    if (!object)
        return;
    shard_unlink(&objects, link);
    free(object->commands.bytes);
    free(object->signals.bytes);
    free(object->waits.bytes);
    free(object);
}

static void keep(word handle, struct object value)
{
    forget(handle);
    struct object *object = malloc(sizeof *object);
    if (!object)
        return;
    *object = value;
    object->entry.handle = handle;
    shard_insert(&objects, shard_find(&objects, handle), &object->entry);
}

uint32_t streams_device_number(word device)
{
    static uint32_t devices;
    pthread_mutex_lock(&held);
    struct object *known = find(device, OBJECT_DEVICE);
    uint32_t number = known ? known->device : devices++;
    if (!known)
        keep(device, (struct object){.type = OBJECT_DEVICE, .device = number});
    pthread_mutex_unlock(&held);
    return number;
}

void streams_add(word handle, word device, bool is_synchronous)
{
    static uint32_t streams;
    uint32_t number = streams_device_number(device);
    pthread_mutex_lock(&held);
    keep(handle,
         (struct object){
             .type = OBJECT_STREAM, .is_synchronous = is_synchronous, .device = number, .stream = ++streams});
    pthread_mutex_unlock(&held);
}

void streams_add_list(word handle)
{
    pthread_mutex_lock(&held);
    keep(handle, (struct object){.type = OBJECT_LIST});
    pthread_mutex_unlock(&held);
}

void streams_reset_list(word handle)
{
    pthread_mutex_lock(&held);
    struct object *list = find(handle, OBJECT_LIST);
    if (list)
        list->commands.size = list->signals.size = list->waits.size = 0;
    pthread_mutex_unlock(&held);
}

void streams_forget(word handle)
{
    pthread_mutex_lock(&held);
    forget(handle);
    pthread_mutex_unlock(&held);
}

/* Each is written as a call of its own, just before the one that brought it. */
static void write_waits(const char *function, uint32_t stream, struct handles events)
{
    for (uint32_t i = 0; i < events.count; i++) {
        const struct object *event = find(events.all[i], OBJECT_EVENT);
        if (!event || event->stream == stream)
            continue;
        struct gpu_record wait = host_call_begin(SOURCE_LEVEL_ZERO, CALL_STREAM_WAIT, function);
        wait.stream = stream;
        wait.first = event->correlation;
        host_call_end(wait);
    }
}

static void note_signals(struct handles events, const struct gpu_record *call)
{
    for (uint32_t i = 0; i < events.count; i++)
        keep(events.all[i],
             (struct object){.type = OBJECT_EVENT, .stream = call->stream, .correlation = call->correlation});
}

void streams_begin_submit(const struct submitting *call)
{
    pthread_mutex_lock(&held);
    const struct object *stream = find(call->on, OBJECT_STREAM);
    uint32_t number = stream ? stream->stream : GPU_NO_STREAM;
    bool blocks = stream && stream->is_synchronous && call->kind == CALL_COPY;
    if (stream) {
        write_waits(call->function, number, call->waits);
        for (uint32_t i = 0; i < call->lists.count; i++) {
            const struct object *list = find(call->lists.all[i], OBJECT_LIST);
            if (list)
                write_waits(call->function, number, handles_in(&list->waits));
        }
    }
    pthread_mutex_unlock(&held);
    under_way.what = *call;
    under_way.record =
        host_call_begin(SOURCE_LEVEL_ZERO, blocks ? CALL_BLOCKING_COPY : call->kind, call->function);
    under_way.record.stream = number;
    under_way.record.first = call->source;
    under_way.record.second = call->target;
    under_way.began = pti_now();
}

/* The commands of the lists that a call executes. */
static struct array gather(const struct submitting *call, const struct gpu_record *record,
                           struct command unknown)
{
    struct array commands = {0};
    for (uint32_t i = 0; i < call->lists.count; i++) {
        const struct object *list = find(call->lists.all[i], OBJECT_LIST);
        if (list) {
            extend(&commands, list->commands.bytes, list->commands.size);
            note_signals(handles_in(&list->signals), record);
        } else
            extend(&commands, &unknown, sizeof unknown);
    }
    return commands;
}

void streams_end_submit(void)
{
    static const enum gpu_kind work_of[CALL_STREAM_WAIT + 1] = {
        [CALL_LAUNCH] = GPU_KERNEL, [CALL_COPY] = GPU_COPY, [CALL_MEMSET] = GPU_MEMSET};
    const struct submitting *call = &under_way.what;
    const struct gpu_record *record = &under_way.record;
    struct command command = {pti_now(), record->correlation, record->other, work_of[call->kind]};
    struct handles signal = {&call->signal, call->signal != 0};
    bool is_work = call->kind <= CALL_MEMSET && !call->lists.count;
    struct launch launch = {call->on, under_way.began, record->correlation, .stream = record->stream};
    struct array commands = {0};

    pthread_mutex_lock(&held);
    struct object *list = find(call->on, OBJECT_LIST), *stream = find(call->on, OBJECT_STREAM);
    if (list) {
        extend(&list->commands, &command, is_work * sizeof command);
        extend(&list->signals, signal.all, signal.count * sizeof(word));
        extend(&list->waits, call->waits.all, call->waits.count * sizeof(word));
    } else if (stream) {
        launch.device = stream->device;
        commands = gather(call, record, command);
        extend(&commands, &command, is_work * sizeof command);
        note_signals(signal, record);
    }
    pthread_mutex_unlock(&held);

    /* An append to a regular list is kept for its addresses. */
    if (is_work || call->lists.count || (stream && call->signal))
        host_call_end(*record);
    if (commands.size || (is_work && !list)) {
        pti_expect_work();
        submissions_add(launch, (struct command *)commands.bytes, commands.size / sizeof command);
    }
    free(commands.bytes);
}

void streams_begin_sync(const char *function, enum gpu_call_kind kind, word on)
{
    struct gpu_record record = host_call_begin(SOURCE_LEVEL_ZERO, kind, function);
    pthread_mutex_lock(&held);
    const struct object *awaited = find(on, kind == CALL_EVENT_SYNC ? OBJECT_EVENT : OBJECT_STREAM);
    if (awaited) {
        record.stream = awaited->stream;
        record.first = awaited->correlation;
    }
    pthread_mutex_unlock(&held);
    under_way.record = record;
}

void streams_end_sync(bool is_done)
{
    struct gpu_record record = under_way.record;
    /* One that timed out held the thread, but says nothing of any work. */
    if (!is_done) {
        record.flags = (record.flags & CALL_IN_MPI) | CALL_EVENT_SYNC;
        record.stream = GPU_NO_STREAM;
        record.first = 0;
    }
    host_call_end(record);
}
