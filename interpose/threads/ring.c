#include "threads/ring.h"

#include "core/system.h"

#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Room for 2,000 sleeps between two collections. The kernel lets a user lock 516 KiB for each core. */
enum { DATA_BYTES = 64 << 10, LONGEST_EVENT_BYTES = 64 };

struct ring {
    struct perf_event_mmap_page head;
};

static size_t page_bytes;
/* The kernel stamps events with the host's clock, whatever the process's time namespace. */
static int64_t namespace_offset_ns;
static struct perf_event_attr wanted = {
    .type = PERF_TYPE_SOFTWARE,
    .size = sizeof wanted,
    .config = PERF_COUNT_SW_CPU_CLOCK,
    .sample_period = SAMPLE_PERIOD_NS,
    .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TIME,
    .exclude_kernel = 1,
    .exclude_hv = 1,
    .task = 1,
    .sample_id_all = 1,
    .use_clockid = 1,
    .context_switch = 1,
    .clockid = CLOCK_MONOTONIC,
};

bool rings_prepare(bool forced)
{
    page_bytes = (size_t)getpagesize();
    char text[256];
    long long seconds = 0, nanoseconds = 0;
    read_small_file("/proc/self/timens_offsets", text, sizeof text);
    sscanf(text, "%*s %lld %lld", &seconds, &nanoseconds);
    namespace_offset_ns = seconds * 1000000000 + nanoseconds;
    /* A seccomp filter may answer perf_event_open by killing the process, as systemd's do. */
    return page_bytes <= DATA_BYTES && (forced || prctl(PR_GET_SECCOMP) <= 0);
}

UNSANITIZED struct ring *ring_open(int tid)
{
    long event = syscall(SYS_perf_event_open, &wanted, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (event < 0)
        return NULL;
    long ring = syscall(SYS_mmap, 0L, page_bytes + DATA_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, event, 0L);
    syscall(SYS_close, event); /* the mapping keeps the event alive */
    return ring == -1 ? NULL : (struct ring *)ring;
}

void ring_close(struct ring *ring) { syscall(SYS_munmap, ring, page_bytes + DATA_BYTES); }

/* Events are made of whole words, so only the event, never a word, wraps round the end. */
UNSANITIZED static uint64_t word_at(const struct ring *ring, uint64_t position)
{
    return *(const uint64_t *)((const char *)ring + page_bytes + position % DATA_BYTES);
}

UNSANITIZED bool ring_drain(struct ring *ring, void (*take)(void *context, struct ring_event event),
                            void *context)
{
    uint64_t at = ring->head.data_tail, end = __atomic_load_n(&ring->head.data_head, __ATOMIC_ACQUIRE);
    bool filled = end - at > DATA_BYTES - LONGEST_EVENT_BYTES;
    while (at < end) {
        union {
            uint64_t word;
            struct perf_event_header fields;
        } header = {word_at(ring, at)};
        if (header.fields.size < 2 * sizeof(uint64_t))
            break;
        /* Every kind of event ends with its time. */
        uint64_t time = word_at(ring, at + header.fields.size - 8) + (uint64_t)namespace_offset_ns;
        unsigned misc = header.fields.misc;
        if (header.fields.type == PERF_RECORD_SAMPLE)
            take(context, (struct ring_event){RING_SAMPLE, time, word_at(ring, at + 8)});
        else if (header.fields.type == PERF_RECORD_EXIT)
            take(context, (struct ring_event){RING_EXITED, time, 0});
        else if (header.fields.type == PERF_RECORD_SWITCH)
            take(context, (struct ring_event){!(misc & PERF_RECORD_MISC_SWITCH_OUT)        ? RING_SWITCHED_IN
                                              : misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? RING_PREEMPTED
                                                                                           : RING_BLOCKED,
                                              time, 0});
        at += header.fields.size;
    }
    __atomic_store_n(&ring->head.data_tail, end, __ATOMIC_RELEASE);
    return filled;
}
