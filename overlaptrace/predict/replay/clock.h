/* The events of a replay, in order of time. Those of one instant keep the order in which they were planned.
 */
#pragma once

#include "native/kernel.h"

enum action {
    RESUME, /* a lane */
    /* These have an operation. */
    LEAVE,       /* an eager send meets the link */
    COPY_OUT,    /* an eager message lies in shared memory, and its receive is posted */
    PROGRESS,    /* the next part of its protocol is due, which may need a call into MPI */
    EXCHANGE,    /* a rank of a collective has all that it needs of the others */
    BUFFERED,    /* the rest of its bytes fit into the network's buffer */
    TRANSFERRED, /* its last byte has left */
    /* These are for flows.c. */
    REACH,     /* a connection gets as far as it planned */
    SHARE_OUT, /* a resource */
};

struct event {
    double time;
    uint32_t number;
    enum action action;
    void *subject;
};

struct clock {
    struct kernel *kernel;
    double now;
    uint32_t planned;
    /* Those of later instants are in a heap. Those planned for the present one need only a list. */
    struct event *heap, *present;
    int64_t heap_count, heap_room, present_next, present_count, present_room;
};

static inline struct event *more_events(struct kernel *kernel, const char *name, int64_t *room)
{
    *room = 2 * *room + 1024;
    return ARRAY(uint64_t, name, *room * sizeof(struct event) / 8).data;
}

/* Without branches, which a heap would mispredict half of the time. */
static inline bool precedes(const struct event *a, const struct event *b)
{
    return (a->time < b->time) | ((a->time == b->time) & (a->number < b->number));
}

static inline void sift_up(struct event *heap, int64_t at, struct event event)
{
    for (; at && precedes(&event, &heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = event;
}

/* Returns the event's number, which is not 0. A time in the past means now. */
static inline uint32_t plan(struct clock *clock, double time, enum action action, void *subject)
{
    struct event event = {time, ++clock->planned, action, subject};
    if (time > clock->now) {
        if (clock->heap_count == clock->heap_room)
            clock->heap = more_events(clock->kernel, "_heap", &clock->heap_room);
        sift_up(clock->heap, clock->heap_count++, event);
    } else {
        if (clock->present_count == clock->present_room)
            clock->present = more_events(clock->kernel, "_present", &clock->present_room);
        clock->present[clock->present_count++] = event;
    }
    return event.number;
}

/* Goes straight there, if nothing else is due by then. */
static inline bool skip_to(struct clock *clock, double time)
{
    time = time > clock->now ? time : clock->now;
    if (clock->present_count || (clock->heap_count && clock->heap[0].time <= time))
        return false;
    clock->now = time;
    return true;
}

static inline bool next_event(struct clock *clock, struct event *event)
{
    struct event *heap = clock->heap;
    if (clock->present_count && !(clock->heap_count && heap[0].time <= clock->now)) {
        *event = clock->present[clock->present_next++];
        if (clock->present_next == clock->present_count)
            clock->present_next = clock->present_count = 0;
        return true;
    }
    if (!clock->heap_count)
        return false;
    *event = heap[0];
    clock->now = event->time;
    int64_t count = --clock->heap_count, at = 0;
    for (int64_t child = 1; child < count; at = child, child = 2 * at + 1) {
        child += precedes(&heap[child + 1], &heap[child]) & (child + 1 < count);
        heap[at] = heap[child];
    }
    sift_up(heap, at, heap[count]);
    return true;
}
