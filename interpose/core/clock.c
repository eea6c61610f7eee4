#include "core/clock.h"

#include "core/system.h"

#include <string.h>
#include <unistd.h>

bool clock_uses_counter;
static double ticks_per_ns = 1;

uint64_t clock_ns(clockid_t which)
{
    struct timespec now;
    clock_gettime(which, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

void clock_pair(uint64_t *ticks, uint64_t *monotonic_ns)
{
    /* The narrowest of three tries is one that no interrupt split. */
    uint64_t narrowest = UINT64_MAX;
    for (int try = 0; try < 3; try++) {
        uint64_t before = clock_ticks(), now = clock_ns(CLOCK_MONOTONIC), width = clock_ticks() - before;
        if (width <= narrowest) {
            narrowest = width;
            *ticks = before + width / 2;
            *monotonic_ns = now;
        }
    }
}

void clock_start(void)
{
    /* The kernel keeps a counter as its clock source only while it is steady and equal on all cores. */
    char source[64];
    read_small_file("/sys/devices/system/clocksource/clocksource0/current_clocksource", source,
                    sizeof source);
    clock_uses_counter = !strcmp(source, "tsc\n") || !strcmp(source, "arch_sys_counter\n");

    uint64_t first_ticks, first_ns, ticks, ns;
    clock_pair(&first_ticks, &first_ns);
    do
        clock_pair(&ticks, &ns);
    while (ns - first_ns < 100000);
    ticks_per_ns = clock_uses_counter ? (double)(ticks - first_ticks) / (double)(ns - first_ns) : 1;
}

double clock_ticks_per_ns(void) { return ticks_per_ns; }

uint64_t clock_ticks_in(uint64_t ns) { return (uint64_t)((double)ns * ticks_per_ns); }

uint64_t clock_domain(void)
{
    char text[256] = "";
    gethostname(text, sizeof text - 1);
    uint64_t hash = hash_text(HASH_START, text);
    read_small_file("/proc/sys/kernel/random/boot_id", text, sizeof text);
    hash = hash_text(hash, text);
    read_small_file("/proc/self/timens_offsets", text, sizeof text);
    return hash_text(hash, text);
}
