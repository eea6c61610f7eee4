/* Lists whose links lie in their members, so that they need no memory of their own. Zeros are an empty one.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The first field of whatever can stand in a queue, one queue at a time. */
struct queued {
    struct queued *next;
};

/* A ring: the last one's `next` is the first. */
struct queue {
    struct queued *last;
};

static inline void enqueue(struct queue *queue, struct queued *member)
{
    member->next = queue->last ? queue->last->next : member;
    if (queue->last)
        queue->last->next = member;
    queue->last = member;
}

static inline void *first_in(const struct queue *queue) { return queue->last ? queue->last->next : NULL; }

static inline void *dequeue(struct queue *queue)
{
    struct queued *first = first_in(queue);
    if (first == queue->last)
        queue->last = NULL;
    else
        queue->last->next = first->next;
    return first;
}

/* A set that keeps the order in which its members came. */
struct set {
    struct member *first, *last;
    int64_t count;
};

struct member {
    struct member *previous, *next;
    struct set *set; /* or NULL */
    void *owner;
};

static inline void join_set(struct set *set, struct member *member, void *owner)
{
    if (member->set)
        return;
    *member = (struct member){set->last, NULL, set, owner};
    *(set->last ? &set->last->next : &set->first) = member;
    set->last = member;
    set->count++;
}

static inline void leave_set(struct member *member)
{
    struct set *set = member->set;
    if (!set)
        return;
    *(member->previous ? &member->previous->next : &set->first) = member->next;
    *(member->next ? &member->next->previous : &set->last) = member->previous;
    set->count--;
    member->set = NULL;
}
