/* What kind of memory a buffer is in, found without touching it. */
#pragma once

#include "gpu/runtimes.h"
#include "trace/format.h"

enum memory_kind memory_kind_beside_gpu(word address);

static inline enum memory_kind memory_kind_of(word address)
{
    return likely(!PEEK(gpu_runtimes)) ? MEMORY_HOST : memory_kind_beside_gpu(address);
}

/* True if [low, high) is ordinary host memory, pinned or not, or was when it was last asked about. */
bool memory_is_ordinary(word low, word high);
