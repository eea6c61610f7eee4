/* Level Zero's queues, lists and events, in the terms of the GPU file. A queue or an immediate list is a
 * stream. A regular list only keeps its commands, and they are launched by the call that executes it. */
#pragma once

#include "core/base.h"
#include "gpu/format.h"

struct handles {
    const word *all;
    uint32_t count;
};

/* A call that appends to a list, or executes lists. */
struct submitting {
    const char *function;
    enum gpu_call_kind kind;
    word on, signal, source, target;
    struct handles waits, lists;
};

/* Devices are numbered in the order in which they are first seen. */
uint32_t streams_device_number(word device);
void streams_add(word handle, word device, bool is_synchronous);
void streams_add_list(word handle);
void streams_reset_list(word handle);
void streams_forget(word handle);

/* A thread has one call under way at a time. A submission that fails is not ended. */
void streams_begin_submit(const struct submitting *call);
void streams_end_submit(void);
void streams_begin_sync(const char *function, enum gpu_call_kind kind, word on);
void streams_end_sync(bool is_done);
