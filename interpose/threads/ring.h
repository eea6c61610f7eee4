/* One thread's samples and context switches, which the kernel writes into a mapped ring. It takes no signal
 * and no privilege, and no descriptor stays open. */
#pragma once

#include "core/base.h"

/* A sanitizer wraps a new thread's function, so code of ours that runs before it finds that unprepared. */
#define UNSANITIZED __attribute__((no_sanitize("address", "thread", "undefined")))

/* Of CPU time. Just under the usual 4 ms tick, so that it keeps step neither with that nor with a program. */
enum { SAMPLE_PERIOD_NS = 3989000 };

struct ring;

enum ring_event_kind { RING_SAMPLE, RING_SWITCHED_IN, RING_BLOCKED, RING_PREEMPTED, RING_EXITED };
struct ring_event {
    enum ring_event_kind kind;
    uint64_t time; /* on the process's CLOCK_MONOTONIC */
    word address;  /* of a sample */
};

/* False where asking the kernel could be fatal. Call it before any of the others. */
bool rings_prepare(bool forced);
/* NULL if the kernel refuses. It calls nothing that a sanitizer intercepts. */
struct ring *ring_open(int tid);
void ring_close(struct ring *ring);
/* Hands over every waiting event. True if the ring had filled, so that later ones may be lost. */
bool ring_drain(struct ring *ring, void (*take)(void *context, struct ring_event event), void *context);
