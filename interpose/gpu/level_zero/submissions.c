#include "gpu/level_zero/submissions.h"

#include "gpu/journal.h"

#include <pthread.h>
#include <stdlib.h>

enum { KEPT = 1 << 17 };
/* PTI's times pass through a measured offset between two clocks, though here both are the same. */
enum { SLACK_NS = 200 };
/* Work has ended when it is reported, though the device's clock may have drifted meanwhile. */
enum { FURTHEST_AHEAD_NS = 100000000 };
/* So much may well be running still when MPI ends. */
enum { FEW = 16 };
/* Launches that can end while another thread's is under way. */
enum { MOST_OVERTAKING = 4096 };

/* A ring, in order of `ended` and then of `appended`. */
static struct submission {
    struct launch launch;
    struct command command;
    uint64_t ended, operation;
    enum { AWAITED, REPORTED, LOST } state;
} *ring;
static uint64_t added, settled, lost;
static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;

static struct submission *at(uint64_t number) { return &ring[number % KEPT]; }

bool submissions_start(void)
{
    pthread_mutex_lock(&held);
    ring = calloc(KEPT, sizeof *ring);
    pthread_mutex_unlock(&held);
    return ring;
}

static void put(struct gpu_record work, struct launch launch, struct command command)
{
    work.small = SOURCE_LEVEL_ZERO;
    work.correlation = launch.correlation;
    work.other = command.correlation;
    work.device = launch.device;
    work.stream = launch.stream;
    journal_put(work);
}

static void settle_before(uint64_t end)
{
    for (; settled < end; settled++) {
        struct submission *one = at(settled);
        if (one->state != AWAITED)
            continue;
        one->state = LOST;
        lost++;
        put((struct gpu_record){.kind = one->command.kind ?: GPU_KERNEL}, one->launch, one->command);
    }
}

static int by_append(const void *left, const void *right)
{
    const struct command *a = left, *b = right;
    return (a->appended > b->appended) - (a->appended < b->appended);
}

void submissions_add(struct launch launch, struct command *commands, size_t count)
{
    if (count > 1)
        qsort(commands, count, sizeof *commands, by_append);
    pthread_mutex_lock(&held);
    uint64_t now = pti_now();
    for (size_t i = 0; ring && i < count; i++) {
        if (added >= KEPT)
            settle_before(added - KEPT + 1);
        *at(added++) = (struct submission){.launch = launch, .command = commands[i], .ended = now};
    }
    pthread_mutex_unlock(&held);
}

static uint64_t first_from(uint64_t ended, uint64_t appended)
{
    uint64_t first = added > KEPT ? added - KEPT : 0;
    for (uint64_t end = added; first < end;) {
        uint64_t middle = (first + end) / 2;
        if (at(middle)->ended < ended ||
            (at(middle)->ended == ended && at(middle)->command.appended < appended))
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

/* The first submission of the call that was under way on this queue at this time. */
static struct submission *launch_at(word queue, uint64_t time)
{
    uint64_t next = first_from(time - SLACK_NS, 0);
    for (int tries = 0; next < added && tries < MOST_OVERTAKING; tries++) {
        if (at(next)->launch.queue == queue)
            return at(next)->launch.began <= time + SLACK_NS ? at(next) : NULL;
        next = first_from(at(next)->ended + 1, 0);
    }
    return NULL;
}

static struct submission *command_of(const struct submission *launch, enum gpu_kind kind, uint32_t thread,
                                     uint64_t appended)
{
    for (uint64_t i = first_from(launch->ended, appended - SLACK_NS);
         i < added && at(i)->ended == launch->ended; i++)
        if (at(i)->launch.correlation == launch->launch.correlation &&
            (!at(i)->command.kind || (at(i)->command.kind == kind && at(i)->command.thread == thread)))
            return at(i);
    return NULL;
}

void submissions_report(struct gpu_record work, word queue, uint32_t thread, uint64_t operation,
                        struct pti_times times)
{
    pthread_mutex_lock(&held);
    struct submission *launch = launch_at(queue, times.submit);
    struct submission *own = launch ? command_of(launch, work.kind, thread, times.append) : NULL;
    /* A list that ran twice before the program looked is reported twice with the second run's times. */
    bool is_repeat = own && (own->state == LOST || (own->state == REPORTED && own->operation == operation));
    /* Where PTI could not read the times, it gives that of the submission. Where the device's clock seems to
     * have run backwards, it adds a whole turn of that clock. */
    bool is_timed = times.start && (times.start != times.submit || times.end != times.submit) &&
                    times.end < pti_now() + FURTHEST_AHEAD_NS;
    if (!is_repeat && is_timed) {
        work.start = times.start;
        work.end = times.end;
        /* Calls that the tracer does not know, such as those for images, have a stream to themselves. */
        put(work, launch ? launch->launch : (struct launch){0},
            own && own->state == AWAITED ? own->command : (struct command){0});
        if (own) {
            own->state = REPORTED;
            own->operation = operation;
        }
    }
    pthread_mutex_unlock(&held);
}

bool submissions_settle(void)
{
    pthread_mutex_lock(&held);
    settle_before(added);
    bool is_enough = lost <= FEW || lost <= added / 10;
    pthread_mutex_unlock(&held);
    return is_enough;
}
