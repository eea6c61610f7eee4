#include "trace/overhead.h"

#include "trace/call.h"

/* The deepest stack, all of it new, takes about this long. */
enum { LONGEST_LEARNING_NS = 500000 };

static struct tally *_Atomic tallies;
static struct prices prices;

void overhead_enrol(struct tally *tally)
{
    tally->next = atomic_load(&tallies);
    while (!atomic_compare_exchange_weak(&tallies, &tally->next, tally))
        ;
}

void overhead_start(struct prices measured)
{
    prices = measured;
    for (int charge = 0; charge < CHARGES; charge++)
        this_thread->tally.amounts[charge] = 0;
}

static void add_upkeep(uint64_t ticks)
{
    if (this_thread)
        tally_add(&this_thread->tally, CHARGE_UPKEEP_TICKS, ticks);
}

void overhead_charge(uint64_t start, uint64_t end)
{
    /* Anything longer is the thread being descheduled. */
    uint64_t ticks = end > start ? end - start : 0;
    add_upkeep(ticks < thresholds.slow_call ? ticks : thresholds.slow_call);
}

void overhead_charge_learning(uint64_t start)
{
    uint64_t now = clock_ticks(), most = clock_ticks_in(LONGEST_LEARNING_NS);
    uint64_t ticks = now > start ? now - start : 0;
    add_upkeep(ticks < most ? ticks : most);
}

void overhead_charge_stall(uint64_t start)
{
    uint64_t now = clock_ticks();
    add_upkeep(now > start ? now - start : 0);
}

void overhead_write(struct log *log)
{
    if (prices.call_ns <= 0)
        return;
    double total[CHARGES] = {0};
    for (const struct tally *tally = atomic_load(&tallies); tally; tally = tally->next)
        for (int charge = 0; charge < CHARGES; charge++)
            total[charge] += (double)PEEK(tally->amounts[charge]);
    double ns = (total[CHARGE_CALL] - total[CHARGE_EMPTY_POLL]) * prices.call_ns +
                total[CHARGE_EMPTY_POLL] * prices.empty_poll_ns +
                total[CHARGE_STACK_WORD] * prices.stack_word_ns + total[CHARGE_TRAIL] * prices.trail_ns +
                total[CHARGE_PYTHON_SITE] * prices.python_site_ns +
                total[CHARGE_PYTHON_FRAME] * prices.python_frame_ns +
                total[CHARGE_UPKEEP_TICKS] / clock_ticks_per_ns();
    log_fact(log, "overhead_ns=%.0f", ns);
}
