#include "gpu/opencl/timing.h"

#include "core/clock.h"
#include "gpu/journal.h"
#include "gpu/opencl/order.h"
#include "trace/table.h"

#include <stdlib.h>

/* NTP slews CLOCK_MONOTONIC by at most one part in this many. */
enum { SLEW = 2000 };
/* A driver may return from a sync before it has run the callbacks of the work that it waited for. */
enum { GRACE_TURNS = 200, GRACE_TURN_NS = 1000000 };
enum { CLOCKS = 64 };
enum { HELD = 1, RELEASED };

struct command {
    struct command *next, **link;
    const struct loader *loader;
    struct gpu_record work;
    uint64_t asked_ns, answered_ns;
    bool is_done;
};

static struct command *pending;
static bool has_ended;
static struct table references; /* by event */
static struct device_clock {
    uint32_t device;
    uint64_t at_ns;
    int64_t offset_ns;
} clocks[CLOCKS];

/* A driver stamps a command as queued during the call that enqueues it, and soon after that call's start. So
 * each command bounds the offset of its device's clock, and the best lower bound of late is closest. */
static int64_t offset_of(const struct command *command, uint64_t queued)
{
    struct device_clock *clock = &clocks[command->work.device % CLOCKS];
    int64_t least = (int64_t)(command->asked_ns - queued), most = (int64_t)(command->answered_ns - queued);
    int64_t known = clock->offset_ns - llabs((int64_t)(command->asked_ns - clock->at_ns)) / SLEW;
    if (clock->at_ns && clock->device == command->work.device && known > least && known <= most)
        return known;
    *clock = (struct device_clock){command->work.device, command->asked_ns, least};
    return least;
}

static uint64_t time_of(const struct command *command, word event, uint32_t which)
{
    uint64_t time;
    return command->loader->clGetEventProfilingInfo(event, which, sizeof time, (word)&time, 0) ? 0 : time;
}

static void forget(struct command *command, word event)
{
    pthread_mutex_lock(&opencl_lock);
    if ((*command->link = command->next))
        command->next->link = command->link;
    table_put(&references, event, 0, RELEASED);
    pthread_mutex_unlock(&opencl_lock);
    command->loader->clReleaseEvent(event, 0, 0, 0, 0);
    free(command);
}

static uint64_t earlier(uint64_t one, uint64_t other) { return one < other ? one : other; }

static void lose(struct gpu_record work)
{
    if (work.kind == GPU_KERNEL)
        layer_gives_up("the OpenCL driver gave no times for a kernel");
    else
        journal_put(work);
}

/* On any thread. Intel's driver answers nothing here about an event that has no reference left. */
static void completed(word event, int32_t status, struct command *command)
{
    uint64_t queued = time_of(command, event, OPENCL_PROFILING_COMMAND_QUEUED),
             start = time_of(command, event, OPENCL_PROFILING_COMMAND_START),
             end = time_of(command, event, OPENCL_PROFILING_COMMAND_END), now = clock_ns(CLOCK_MONOTONIC);
    bool ran = status == OPENCL_COMPLETE, is_timed = queued && start && end >= start;
    struct gpu_record work = command->work;
    pthread_mutex_lock(&opencl_lock);
    if (ran && is_timed && !has_ended) {
        uint64_t offset = (uint64_t)offset_of(command, earlier(queued, start));
        work.start = earlier(start + offset, now);
        work.end = earlier(end + offset, now);
        journal_put(work);
    }
    command->is_done = true;
    pthread_mutex_unlock(&opencl_lock);
    if (ran && !is_timed)
        lose(work);
    forget(command, event);
}

void timing_follow(const struct loader *loader, word event, struct gpu_record work, uint64_t asked_ns)
{
    struct command *command = malloc(sizeof *command);
    if (!command) {
        loader->clReleaseEvent(event, 0, 0, 0, 0);
        lose(work);
        return;
    }
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    pthread_mutex_lock(&opencl_lock);
    *command = (struct command){pending, &pending, loader, work, asked_ns, now, false};
    if (pending)
        pending->link = &command->next;
    pending = command;
    table_put(&references, event, 0, HELD);
    pthread_mutex_unlock(&opencl_lock);
    if (loader->clSetEventCallback(event, OPENCL_COMPLETE, (word)completed, (word)command, 0)) {
        forget(command, event);
        lose(work);
    }
}

word timing_event_info(const struct binding *called, word *arguments)
{
    word status = pass_on(called, arguments);
    uint32_t *count = (uint32_t *)arguments[3];
    if ((uint32_t)arguments[1] == OPENCL_EVENT_REFERENCE_COUNT && succeeded(status) && count) {
        pthread_mutex_lock(&opencl_lock);
        *count -= table_get(&references, arguments[0], 0) == HELD;
        pthread_mutex_unlock(&opencl_lock);
    }
    return status;
}

static bool may_have_finished(void)
{
    pthread_mutex_lock(&opencl_lock);
    const struct command *command = has_ended ? NULL : pending;
    while (command && command->work.correlation > order_latest_sync())
        command = command->next;
    pthread_mutex_unlock(&opencl_lock);
    return command;
}

void timing_collect(bool last)
{
    for (int turn = 0; last && turn < GRACE_TURNS && journal_is_recording() && may_have_finished(); turn++)
        nanosleep(&(struct timespec){.tv_nsec = GRACE_TURN_NS}, NULL);
}

void timing_end(void)
{
    timing_collect(true);
    pthread_mutex_lock(&opencl_lock);
    has_ended = true;
    for (const struct command *command = pending; command; command = command->next)
        if (!command->is_done)
            journal_put(command->work);
    pthread_mutex_unlock(&opencl_lock);
}
