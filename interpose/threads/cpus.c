#include "threads/cpus.h"

#include "core/system.h"
#include "threads/collector.h"
#include "threads/roster.h"
#include "trace/log.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void note(struct log *log, const char *name, const cpu_set_t *cpus)
{
    char text[CPU_SETSIZE / 4 + 1], *end = text;
    for (int first = CPU_SETSIZE - 4; first >= 0; first -= 4) {
        int digit = 0;
        for (int bit = 0; bit < 4; bit++)
            digit |= !!CPU_ISSET(first + bit, cpus) << bit;
        if (digit || end > text)
            *end++ = "0123456789abcdef"[digit];
    }
    if (end > text)
        log_fact(log, "%s=%.*s", name, (int)(end - text), text);
}

/* From a list such as 0-3,8. False if there is none. */
static bool read_list(const char *path, cpu_set_t *cpus)
{
    char text[1024];
    read_small_file(path, text, sizeof text);
    for (char *at = text; *at >= '0' && *at <= '9'; at += *at == ',') {
        unsigned long first = strtoul(at, &at, 10), last = *at == '-' ? strtoul(at + 1, &at, 10) : first;
        for (; first <= last && first < CPU_SETSIZE; first++)
            CPU_SET(first, cpus);
    }
    return CPU_COUNT(cpus) > 0;
}

static cpu_set_t cpus_of_host(void)
{
    cpu_set_t cpus = {0};
    char group[512], unified[600], older[600];
    read_small_file("/proc/self/cpuset", group, sizeof group);
    group[strcspn(group, "\n")] = 0;
    snprintf(unified, sizeof unified, "/sys/fs/cgroup%s/cpuset.cpus.effective", group);
    snprintf(older, sizeof older, "/sys/fs/cgroup/cpuset%s/cpuset.effective_cpus", group);
    if (!read_list(unified, &cpus) && !read_list(older, &cpus))
        read_list("/sys/devices/system/cpu/online", &cpus);
    return cpus;
}

void facts_of_cpus(struct log *log)
{
    cpu_set_t all, own, host = cpus_of_host();
    if (sched_getaffinity(0, sizeof all, &all))
        return;
    if (threads_lock()) {
        for (const struct slot *slot = roster; slot < roster + roster_length; slot++)
            if (slot->use == SLOT_READY && !slot->foreign && !sched_getaffinity(slot->tid, sizeof own, &own))
                CPU_OR(&all, &all, &own);
        threads_unlock();
    }
    note(log, "cpus", &all);
    note(log, "host_cpus", &host);
    char boot[64];
    if (read_small_file("/proc/sys/kernel/random/boot_id", boot, sizeof boot))
        log_fact(log, "machine=%llx", (unsigned long long)hash_text(HASH_START, boot));
}
