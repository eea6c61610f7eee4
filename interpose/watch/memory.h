/* What kind of memory a buffer is in, found without touching it. */
#pragma once

#include "gpu/runtimes.h"
#include "trace/format.h"
#include "watch/layout.h"

static inline void memory_notice_runtimes(void) { runtimes_notice(); }

enum memory_kind memory_kind_beside_gpu(word address);

static inline enum memory_kind memory_kind_of(word address)
{
    return likely(!PEEK(gpu_runtimes)) ? MEMORY_HOST : memory_kind_beside_gpu(address);
}

/* True if [low, high) is ordinary host memory, pinned or not, whose watched words can be read. */
bool memory_is_ordinary(word low, word high, const word *addresses, unsigned width);

/* The watched words, packed. */
struct copies {
    unsigned char bytes[WATCHED_WORDS * sizeof(uint64_t)];
};

/* False if any is unreadable. It takes about 2 µs. */
bool memory_copy_words(const word *addresses, unsigned width, struct copies *copies);
/* A cheaper check that a range known to be ordinary has not been unmapped since, as free may do. */
bool memory_still_mapped(word low, word high);
