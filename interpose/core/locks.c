#include "core/locks.h"

#include <errno.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Commands of membarrier(2), which older kernel headers lack. */
enum { BARRIER_IN_THIS_PROCESS = 1 << 3, REGISTER_FOR_BARRIERS = 1 << 4 };
enum { STORES_DRAIN_WITHIN_US = 10000 };

_Thread_local bool is_favoured;
struct favour favour;
static bool has_barriers;

static bool ask_kernel(int command)
{
#ifdef SYS_membarrier
    return syscall(SYS_membarrier, command, 0, 0) == 0;
#else
    return (void)command, false;
#endif
}

void locks_prepare(void)
{
    int programs_errno = errno;
    has_barriers = ask_kernel(REGISTER_FOR_BARRIERS);
    errno = programs_errno;
}

void locks_favour_this_thread(void) { is_favoured = has_barriers; }

static void end_favour(void)
{
    int programs_errno = errno;
    favour.ending = true;
    /* It can still fail, as when the program has since filtered its system calls. */
    if (has_barriers && !ask_kernel(BARRIER_IN_THIS_PROCESS))
        usleep(STORES_DRAIN_WITHIN_US);
    while (atomic_load_explicit(&favour.depth, memory_order_acquire))
        sched_yield();
    errno = programs_errno;
}

void lock_among_threads(spinlock *held)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    /* The favoured thread may be in an outer section, for whose end the others are waiting. */
    if (!is_favoured)
        pthread_once(&once, end_favour);
    spin_acquire(held);
}
