#include "wrap/enter_leave.h"

#include "gpu/ending.h"
#include "threads/callers.h"
#include "trace/fibers.h"
#include "wrap/nesting.h"
#include "wrap/process.h"

/* The thread's CPU clock costs a system call, so it is read here at most once in 100 µs, and again only
 * after a slow call. In between the thread is taken to have been running. */
static void refresh_anchors(struct thread *thread, uint64_t now)
{
    if (now >= thread->next_anchor_tick && !PEEK(recorder_paused))
        thread_write_anchor(thread);
    /* Loading a GPU runtime takes far longer than an anchor is kept, so none is missed. */
    gpu_take_stock(&thread->log, now);
    thread->cpu_anchor.cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    caller_take_stock(thread->cpu_anchor.cpu_ns, false);
    thread->cpu_anchor.tick = clock_ticks();
    overhead_charge(now, thread->cpu_anchor.tick);
}

struct thread *call_admit(enum function function, struct caller caller)
{
    if (inside_wrapper.stack && call_is_nested(caller))
        return NULL;
    if (atomic_load_explicit(&recorder_state, memory_order_acquire) != RECORDER_ACTIVE &&
        !process_wakes_for(function))
        return NULL;
    inside_wrapper = caller;
    if (!this_thread && (site_is_mpi_thread(caller) || !thread_attach(THREAD_OTHER)))
        inside_wrapper.stack = NULL;
    return this_thread;
}

uint64_t call_make_room(struct call *call, uint64_t now)
{
    struct thread *thread = call->thread;
    if (now - thread->cpu_anchor.tick > thresholds.cpu_anchor_age) {
        refresh_anchors(thread, now);
        /* In a tight loop this counts as part of the call, or it would look like the program's work. */
        if (now - thread->last_exit > thresholds.python_spin)
            now = thread->cpu_anchor.tick;
    }
    struct log *log = &thread->log;
    if (log_is_full(log) && !PEEK(recording_stopped)) {
        log_write_out(log);
        thread->folds.count = 0;
        now = clock_ticks();
    }
    if (PEEK(recorder_paused) || PEEK(recording_stopped)) {
        call->slot = 0;
        call->muted = (struct record){0};
        call->record = &call->muted;
        return now;
    }
    call->slot = log->slot;
    call->record = log_append(log);
    return now;
}

void call_start_unusually(struct call *call)
{
    bool looks = call_looks_at_entry(call, call->role);
    if (looks && watch_pending())
        watch_at_entry(call);
    if (looks && wire_is_wanted())
        wire_at_entry(call);
    uint64_t now = clock_ticks();
    overhead_charge(call->start, now);
    call->record->large = call->start = now;
}

static void finish_slow(struct call *call)
{
    struct thread *thread = call->thread;
    uint64_t cpu_now = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    uint64_t before = call->start > thread->cpu_anchor.tick ? call->start - thread->cpu_anchor.tick : 0;
    uint64_t before_ns = (uint64_t)((double)before / clock_ticks_per_ns());
    uint64_t since_anchor = cpu_now - thread->cpu_anchor.cpu_ns;
    call_put(call, (struct record){.kind = RECORD_SLOW,
                                   .large = call->end,
                                   .pair = {since_anchor > before_ns ? since_anchor - before_ns : 0}});
    if (call->slot && call->end >= thread->next_anchor_tick)
        thread_write_anchor(thread);
    caller_take_stock(cpu_now, true);
    overhead_charge(call->end, clock_ticks());
}

void call_return_unusually(struct call *call, int result)
{
    if ((call->thread != this_thread || call->thread->open_call != call) && !fibers_resume(call)) {
        call->slot = 0;
        call->muted = (struct record){0};
        call->record = &call->muted;
    }
    uint64_t ticks = call->end > call->start ? call->end - call->start : 1;
    call->record->medium = saturated(ticks);
    if (result)
        log_publish(call->record, RECORD_FAILED_CALL);
    if (ticks > thresholds.slow_call)
        finish_slow(call);
}

void call_look_at_exit(struct call *call)
{
    if (watch_pending())
        watch_at_exit(call);
    if (wire_is_wanted())
        wire_at_exit(call);
}

void call_end_again(struct call *call) { call_return(call, call->role, 0); }

INLINE struct record *open_fold(const struct call *call, uint64_t gap)
{
    struct thread *thread = call->thread;
    /* A long gap is work, whose place on the timeline matters. */
    if (likely(thread->folds.end == call->slot && gap <= thresholds.slow_call && thread->folds.count &&
               call->end - thread->folds.records[0]->large <= thresholds.longest_fold)) {
        unsigned i = 0;
        do
            if (likely(thread->folds.records[i]->small == call->record->small))
                return thread->folds.records[i];
        while (++i < thread->folds.count);
        if (i < OPEN_FOLDS)
            return NULL;
    }
    thread->folds.count = 0;
    return NULL;
}

void call_fold(struct call *call)
{
    struct thread *thread = call->thread;
    struct record *record = call->record;
    tally_add(&thread->tally, CHARGE_EMPTY_POLL, 1);
    /* A poll that was slow or saw data land has records behind it, and keeps its own. */
    if (unlikely(record + 1 != thread->log.cursor)) {
        log_publish(record, RECORD_EMPTY_POLL);
        return;
    }
    uint32_t ticks = record->medium;
    uint64_t gap = call->start - thread->last_exit;
    uint32_t spin =
        gap < (call->python ? thresholds.python_spin : thresholds.native_spin) ? (uint32_t)gap : 0;
    struct record *fold = open_fold(call, gap);
    if (likely(fold)) {
        log_retract(&thread->log);
        fold->medium = (uint32_t)(call->end - fold->large);
        fold->fold.count++;
        fold->fold.busy += ticks;
        fold->fold.spin += spin;
        if (unlikely(ticks > fold->fold.longest))
            fold->fold.longest = ticks;
        call->record = fold;
    } else {
        record->flags = 0;
        record->fold.count = 1;
        record->fold.busy = record->fold.longest = ticks;
        record->fold.spin = thread->folds.count ? spin : 0;
        log_publish(record, RECORD_FOLD);
        thread->folds.records[thread->folds.count++] = record;
        thread->folds.end = thread->log.slot;
    }
}

bool shared_call_enter(struct call *call, enum function function, enum role role, struct caller caller)
{
    return call_enter(call, function, role, caller);
}

void shared_call_start(struct call *call, enum role role)
{
    if (call->function == F_Abort)
        logs_save();
    call_start(call, role);
}

void shared_call_return(struct call *call, enum role role, int result) { call_return(call, role, result); }

void shared_call_leave(struct call *call, enum role role) { call_leave(call, role); }
