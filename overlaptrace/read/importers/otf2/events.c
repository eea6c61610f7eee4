/* Callbacks for the OTF2 library, which put its events in an array, and the nesting of those events. */
#include "native/kernel.h"

/* As in library.py. */
enum kind {
    ENTER,
    LEAVE,
    ATTRIBUTE,
    SEND,
    ISEND,
    RECV,
    IRECV,
    IRECV_REQUEST,
    ISEND_COMPLETE,
    CANCELLED,
    COLLECTIVE,
    COLLECTIVE_REQUEST,
    COLLECTIVE_COMPLETE,
    COPY,
    COPY_COMPLETE,
    FLUSH,
    SWITCH,
};

struct event {
    int64_t kind, time;
    int64_t subject; /* a region, a calling context, an attribute or a collective operation */
    int64_t peer, comm, tag, bytes, received, request;
};

struct batch {
    struct event *events;
    int64_t count;
    int64_t most_attributes; /* of one event */
    uint32_t (*count_attributes)(const void *list);
    int (*get_attribute)(const void *list, uint32_t index, uint32_t *id, uint8_t *type, uint64_t *value);
};

/* Regions and calling contexts are numbered apart. */
static const int64_t FIRST_CONTEXT = 1LL << 32;

#define UNUSED __attribute__((unused))
#define CALLBACK(name, ...)                                                                                  \
    __attribute__((visibility("default"))) int otf2_##name(UNUSED uint64_t location, uint64_t time,          \
                                                           UNUSED uint64_t position, struct batch *batch,    \
                                                           UNUSED const void *attributes, __VA_ARGS__)
#define ADD(...) (batch->events[batch->count++] = (struct event){.time = time, .kind = __VA_ARGS__}, 0)
#define MESSAGE uint32_t peer, uint32_t comm, uint32_t tag, uint64_t bytes
#define OF_MESSAGE .peer = peer, .comm = comm, .tag = tag, .bytes = bytes
#define OUTCOME uint8_t operation, uint32_t comm, uint32_t root, uint64_t bytes, uint64_t received
#define OF_OUTCOME .subject = operation, .peer = root, .comm = comm, .bytes = bytes, .received = received

/* Each attribute follows as an event, with its value in `bytes`. */
static int enter(struct batch *batch, uint64_t time, const void *attributes, int64_t subject)
{
    (void)ADD(ENTER, .subject = subject);
    FOR (index, attributes ? least(batch->count_attributes(attributes), batch->most_attributes) : 0) {
        uint32_t id;
        uint8_t type;
        uint64_t value;
        if (!batch->get_attribute(attributes, index, &id, &type, &value))
            (void)ADD(ATTRIBUTE, .subject = id, .bytes = value);
    }
    return 0;
}

// clang-format off
CALLBACK(Enter, uint32_t region) { return enter(batch, time, attributes, region); }
CALLBACK(Leave, uint32_t region) { return ADD(LEAVE, .subject = region); }
CALLBACK(CallingContextEnter, uint32_t context) { return enter(batch, time, attributes, FIRST_CONTEXT + context); }
CALLBACK(CallingContextLeave, uint32_t context) { return ADD(LEAVE, .subject = FIRST_CONTEXT + context); }
CALLBACK(MpiSend, MESSAGE) { return ADD(SEND, OF_MESSAGE); }
CALLBACK(MpiRecv, MESSAGE) { return ADD(RECV, OF_MESSAGE); }
CALLBACK(MpiIsend, MESSAGE, uint64_t request) { return ADD(ISEND, OF_MESSAGE, .request = request); }
CALLBACK(MpiIrecv, MESSAGE, uint64_t request) { return ADD(IRECV, OF_MESSAGE, .request = request); }
CALLBACK(MpiIrecvRequest, uint64_t request) { return ADD(IRECV_REQUEST, .request = request); }
CALLBACK(MpiIsendComplete, uint64_t request) { return ADD(ISEND_COMPLETE, .request = request); }
CALLBACK(MpiRequestCancelled, uint64_t request) { return ADD(CANCELLED, .request = request); }
CALLBACK(MpiCollectiveEnd, OUTCOME) { return ADD(COLLECTIVE, OF_OUTCOME); }
CALLBACK(NonBlockingCollectiveRequest, uint64_t request) { return ADD(COLLECTIVE_REQUEST, .request = request); }
CALLBACK(NonBlockingCollectiveComplete, OUTCOME, uint64_t request) { return ADD(COLLECTIVE_COMPLETE, OF_OUTCOME, .request = request); }
CALLBACK(RmaPut, UNUSED uint32_t window, UNUSED uint32_t peer, uint64_t bytes) { return ADD(COPY, .bytes = bytes); }
CALLBACK(RmaGet, UNUSED uint32_t window, UNUSED uint32_t peer, uint64_t bytes) { return ADD(COPY, .bytes = bytes); }
CALLBACK(RmaOpCompleteBlocking, UNUSED uint32_t window) { return ADD(COPY_COMPLETE); }
CALLBACK(BufferFlush, uint64_t end) { return ADD(FLUSH, .bytes = end - time); }
CALLBACK(MeasurementOnOff, uint8_t mode) { return ADD(SWITCH, .subject = mode); }
// clang-format on

/* For each event: the Enter of the region that holds it. For each Enter: its Leave, or NONE, and a hash of
 * the subjects round it and its own. It stops past `most_depth`. */
KERNEL(nest_otf2_events)
{
    INPUT(int64_t, kind);
    INPUT(int64_t, subject);
    SCALAR(int64_t, most_depth);
    OUTPUT(int64_t, parent, LENGTH(kind));
    OUTPUT(int64_t, leave, LENGTH(kind));
    OUTPUT(uint64_t, path, LENGTH(kind));
    OUTPUT(int64_t, depth, 1);
    int64_t top = NONE;
    for (int64_t row = 0; row < LENGTH(kind) && *depth <= most_depth; row++) {
        parent[row] = top;
        leave[row] = NONE;
        if (kind[row] == ENTER) {
            uint64_t mixed = ((top == NONE ? 0 : path[top]) + subject[row] + 1) * 0x9E3779B97F4A7C15;
            path[row] = mixed ^ mixed >> 29;
            top = row;
            ++*depth;
        } else if (kind[row] == LEAVE) {
            /* It also ends the regions inside, as after a longjmp. One with no Enter ends nothing. */
            int64_t left = top;
            while (left != NONE && subject[left] != subject[row])
                left = parent[left];
            for (; left != NONE && top != parent[left]; top = parent[top], --*depth)
                leave[top] = row;
        }
    }
}
