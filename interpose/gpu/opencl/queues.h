/* Command queues, which are the streams. Each has profiling on, unknown to a program that did not ask for it.
 */
#pragma once

#include "gpu/opencl/layer.h"

struct stream {
    uint32_t number, device;
    bool is_on_cpu;
};

struct stream queue_stream(const struct loader *loader, word queue);

handler queue_create, queue_create_with_list, queue_info, queue_profiling_info;
