#include "trace/call.h"

#include "core/settings.h"

_Atomic enum recorder_state recorder_state;
atomic_bool recorder_paused;
_Thread_local struct caller inside_wrapper;
struct thresholds thresholds;

void calls_start(void)
{
    thresholds = (struct thresholds){
        /* An experiment's held steps poll less, so only the others would pay for frequent readings. */
        .cpu_anchor_age = clock_ticks_in(settings.experiment ? 2000000 : 100000),
        .slow_call = clock_ticks_in(50000),
        .longest_fold = clock_ticks_in(2000000),
        /* The longest gap between polls that is only the loop itself. */
        .native_spin = clock_ticks_in(500),
        .python_spin = clock_ticks_in(3000),
    };
}
