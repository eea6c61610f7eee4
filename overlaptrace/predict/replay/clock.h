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
    int64_t when; /* see in_order */
    uint32_t number;
    enum action action;
    void *subject;
};

struct clock {
    struct kernel *kernel;
    double now;
    uint32_t planned;
    /* Those of later instants are in a heap with four children to a parent. Those planned for the present one
     * need only a list. */
    struct event *heap, *present;
    int64_t heap_count, heap_room, present_next, present_count, present_room;
};

static inline struct event *more_events(struct kernel *kernel, const char *name, int64_t *room)
{
    *room = 2 * *room + 1024;
    return ARRAY(uint64_t, name, *room * sizeof(struct event) / 8).data;
}

/* A time's bits, turned so that they compare as the times do. Turning them twice gives them back. */
static inline int64_t in_order(int64_t bits) { return bits ^ (bits >> 63 & INT64_MAX); }

union time_bits {
    double time;
    int64_t bits;
};

static inline int64_t when_of(double time) { return in_order((union time_bits){.time = time}.bits); }
static inline double time_of(int64_t when) { return (union time_bits){.bits = in_order(when)}.time; }

/* Without a branch, which a heap would mispredict half of the time. */
static inline bool precedes(const struct event *a, const struct event *b)
{
    return a->when < b->when + (a->number < b->number);
}

static inline void sift_up(struct event *heap, int64_t at, struct event event)
{
    for (; at && precedes(&event, &heap[(at - 1) / 4]); at = (at - 1) / 4)
        heap[at] = heap[(at - 1) / 4];
    heap[at] = event;
}

/* Returns the event's number, which is not 0. A time in the past means now. */
static inline uint32_t plan(struct clock *clock, double time, enum action action, void *subject)
{
    struct event event = {when_of(time), ++clock->planned, action, subject};
    if (time > clock->now) {
        if (clock->heap_count + 4 > clock->heap_room)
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
    if (clock->present_count || (clock->heap_count && time_of(clock->heap[0].when) <= time))
        return false;
    clock->now = time;
    return true;
}

static inline bool next_event(struct clock *clock, struct event *event)
{
    struct event *heap = clock->heap;
    if (clock->present_count && !(clock->heap_count && time_of(heap[0].when) <= clock->now)) {
        *event = clock->present[clock->present_next++];
        if (clock->present_next == clock->present_count)
            clock->present_next = clock->present_count = 0;
        return true;
    }
    if (!clock->heap_count)
        return false;
    *event = heap[0];
    clock->now = time_of(event->when);
    int64_t count = --clock->heap_count, at = 0;
    struct event last = heap[count];
    /* So that the last parent too has four children to compare. `plan` leaves room for them. */
    heap[count].when = heap[count + 1].when = heap[count + 2].when = INT64_MAX - 1;
    for (int64_t child = 1; child < count; at = child, child = 4 * at + 1) {
        int64_t left = child + precedes(&heap[child + 1], &heap[child]);
        int64_t right = child + 2 + precedes(&heap[child + 3], &heap[child + 2]);
        child = left + ((right - left) & -(int64_t)precedes(&heap[right], &heap[left]));
        heap[at] = heap[child];
    }
    if (count)
        sift_up(heap, at, last);
    return true;
}
