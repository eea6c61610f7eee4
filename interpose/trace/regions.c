#include "trace/regions.h"

#include "trace/call.h"

#include <string.h>

enum { LONGEST_NAME = 4096, REGION_END = 0, REGION_BEGIN = 1 };

static struct thread *recording_thread(void)
{
    if (recorder_state != RECORDER_ACTIVE)
        return NULL;
    return this_thread ? this_thread : thread_attach(THREAD_OTHER);
}

uint32_t overlaptrace_region_name(const char *name)
{
    static atomic_uint names;
    struct thread *thread = recording_thread();
    if (!thread)
        return 0;
    uint32_t id = atomic_fetch_add(&names, 1) + 1;
    log_define(&thread->log, DEFINE_NAME, id, name, strnlen(name, LONGEST_NAME));
    return id;
}

static void put_edge(struct thread *thread, uint8_t edge, uint32_t name)
{
    log_put(&thread->log, (struct record){.kind = RECORD_REGION,
                                          .flags = edge,
                                          .small = thread->region_depth,
                                          .medium = name,
                                          .large = clock_ticks()});
    log_flush(&thread->log, NULL);
}

void overlaptrace_region_begin(uint32_t name)
{
    struct thread *thread = recording_thread();
    if (!thread)
        return;
    put_edge(thread, REGION_BEGIN, name);
    thread->region_depth++;
}

void overlaptrace_region_end(void)
{
    struct thread *thread = recording_thread();
    if (!thread || !thread->region_depth)
        return;
    thread->region_depth--;
    put_edge(thread, REGION_END, 0);
}
