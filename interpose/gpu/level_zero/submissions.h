/* Work that the tracer saw go to a GPU, until PTI reports its times. PTI's records have no addresses and none
 * of our numbers, so they are matched by queue and by when they were submitted and appended. */
#pragma once

#include "core/base.h"
#include "core/clock.h"
#include "gpu/format.h"
#include "gpu/level_zero/pti_abi.h"

/* PTI's own clock. No other keeps its distance from it over the life of a command list. */
static inline uint64_t pti_now(void) { return clock_ns(CLOCK_MONOTONIC_RAW); }

struct command {
    uint64_t appended; /* when the call ended, by pti_now */
    uint32_t correlation, thread;
    enum gpu_kind kind; /* GPU_UNWRITTEN where the work is not known */
};

struct launch {
    word queue;
    uint64_t began; /* by pti_now */
    uint32_t correlation, device, stream;
};

/* False if there is no memory for it. */
bool submissions_start(void);
/* At the end of the call that submitted them. It sorts the commands. */
void submissions_add(struct launch launch, struct command *commands, size_t count);
/* Writes PTI's record of some work, with what the tracer knows of it. */
void submissions_report(struct gpu_record work, word queue, uint32_t thread, uint64_t operation,
                        struct pti_times times);
/* Writes the work that PTI has not reported, with no times. False if that is too much of the whole. */
bool submissions_settle(void);
