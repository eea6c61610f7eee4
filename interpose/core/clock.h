/* Ticks: the cheapest steady clock that this machine has. Anchors in the trace tie them to seconds. */
#pragma once

#include "core/base.h"

#include <time.h>

INTERNAL extern bool clock_uses_counter;

uint64_t clock_ns(clockid_t which);

INLINE uint64_t clock_ticks(void)
{
#if defined(__x86_64__)
    if (likely(clock_uses_counter))
        return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    if (likely(clock_uses_counter)) {
        uint64_t ticks;
        __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
        return ticks;
    }
#endif
    return clock_ns(CLOCK_MONOTONIC);
}

/* Chooses the clock and estimates its rate, which takes 100 µs. */
void clock_start(void);
double clock_ticks_per_ns(void);
uint64_t clock_ticks_in(uint64_t ns);
/* One instant on both clocks. */
void clock_pair(uint64_t *ticks, uint64_t *monotonic_ns);
/* Equal in two processes that share CLOCK_MONOTONIC. */
uint64_t clock_domain(void);
