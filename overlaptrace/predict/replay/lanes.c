/* Takes each thread and stream through its steps. */
#include "predict/replay/traffic.h"

#include <math.h>

/* A list is its first row + 1, so that 0 ends it. */
struct step {
    double gap, cost;
    int32_t posts, awaited, awaited_before; /* lists of operations */
    int32_t after;                          /* a list of rows of Graph.after */
    uint8_t kind;
    bool gap_progresses, has_work_beside;
    struct queue followers; /* lanes that wait for its end */
};

/* All that a lane must remember while it is suspended. */
struct lane {
    struct queued queued;
    struct endpoint *endpoint;
    int64_t step, stop;
    int line; /* where run_lane goes on */
    int32_t listed;
    bool ends_rank, others_work;
    double others_done; /* when the threads that work beside this one will have finished */
    double time;        /* it runs ahead of the clock until it enters or leaves MPI */
};

struct replay {
    struct traffic traffic;
    struct step *steps;
    const int32_t *next_post, *next_awaited, *next_awaited_before, *next_after;
    const int64_t *recorded_start, *recorded_end, *beside, *earlier;
    const double *lag;
    double *start, *end;
};

/* run_lane is a coroutine: these return from it, and its next call goes on behind them. */
#define SUSPEND()                                                                                            \
    do {                                                                                                     \
        lane->line = __LINE__;                                                                               \
        return;                                                                                              \
    case __LINE__:;                                                                                          \
    } while (0)
#define LET_CLOCK_CATCH_UP()                                                                                 \
    do {                                                                                                     \
        if (!skip_to(clock, lane->time)) {                                                                   \
            plan(clock, lane->time, RESUME, lane);                                                           \
            SUSPEND();                                                                                       \
        }                                                                                                    \
    } while (0)

/* Follows `listed` until an operation is not known to be done; that one will resume the lane. */
static bool all_done(struct replay *replay, struct lane *lane, const int32_t *next)
{
    for (; lane->listed; lane->listed = next[lane->listed - 1]) {
        struct operation *operation = &replay->traffic.operations[lane->listed - 1];
        if (!operation->done) {
            operation->waiting_lane = lane;
            return false;
        }
        lane->time = larger(lane->time, operation->done_at);
    }
    return true;
}

/* Likewise, for the steps that this one must follow. */
static bool all_ended(struct replay *replay, struct lane *lane)
{
    for (; lane->listed; lane->listed = replay->next_after[lane->listed - 1]) {
        int64_t earlier = replay->earlier[lane->listed - 1];
        if (isnan(replay->end[earlier])) {
            enqueue(&replay->steps[earlier].followers, &lane->queued);
            return false;
        }
        lane->time = larger(lane->time, replay->end[earlier] + replay->lag[lane->listed - 1]);
    }
    return true;
}

static void begin_step(struct replay *replay, struct lane *lane, const struct step *step)
{
    replay->start[lane->step] = lane->time;
    if (step->has_work_beside) {
        lane->others_done = lane->others_work ? lane->others_done + step->gap : lane->time;
        lane->others_done += replay->beside[lane->step];
        lane->others_work = true;
    }
    for (int32_t listed = step->posts; listed; listed = replay->next_post[listed - 1])
        post(&replay->traffic, &replay->traffic.operations[listed - 1], lane->time);
}

static void end_step(struct replay *replay, struct lane *lane, struct step *step)
{
    replay->end[lane->step] = lane->time;
    while (step->followers.last)
        plan(&replay->traffic.flows.clock, lane->time, RESUME, dequeue(&step->followers));
}

/* A poll stays for a copy that is under way, but no longer than it did in the run. Moves the lane's time on.
 */
static bool stays_for_copy(struct replay *replay, struct lane *lane)
{
    int64_t length = replay->recorded_end[lane->step] - replay->recorded_start[lane->step];
    double patience = replay->start[lane->step] + (length - replay->steps[lane->step].cost) - lane->time;
    double stay = smaller(copy_left_ns(&replay->traffic.flows, &lane->endpoint->rank), patience);
    if (!(stay >= 1 && lane->time + stay > lane->time))
        return false;
    lane->time += stay;
    return true;
}

/* What is left of a call's own time once its waiting is over. */
static double remaining_cost(const struct replay *replay, const struct lane *lane, const struct step *step)
{
    if (step->kind == OPAQUE)
        return larger(0, replay->start[lane->step] + step->cost - lane->time);
    return step->kind == POLLED_WORK ? 0 : step->cost;
}

static void run_lane(struct replay *replay, struct lane *lane)
{
    struct traffic *traffic = &replay->traffic;
    struct clock *clock = &traffic->flows.clock;
    struct rank *rank = &lane->endpoint->rank;
    struct step *step = &replay->steps[lane->step];
    switch (lane->line) {
    case 0:
        for (; lane->step < lane->stop; end_step(replay, lane, step++), lane->step++) {
            if (lane->others_work && !step->has_work_beside) {
                lane->others_work = false;
                lane->time = larger(lane->time, lane->others_done);
            }
            if (step->gap_progresses) {
                LET_CLOCK_CATCH_UP();
                enter_mpi(traffic, lane->endpoint);
                lane->time += step->gap;
                LET_CLOCK_CATCH_UP();
                lane->time += pay(rank, lane->time);
                LET_CLOCK_CATCH_UP();
                leave_mpi(traffic, lane->endpoint);
            } else {
                lane->time += step->gap;
            }
            for (lane->listed = step->after; !all_ended(replay, lane);)
                SUSPEND();
            if (step->awaited_before) {
                LET_CLOCK_CATCH_UP();
                enter_mpi(traffic, lane->endpoint);
                change_rank(rank, lane->time, 0, 1);
                for (lane->listed = step->awaited_before;
                     !all_done(replay, lane, replay->next_awaited_before);)
                    SUSPEND();
                LET_CLOCK_CATCH_UP();
                change_rank(rank, lane->time, 0, -1);
                lane->time += pay(rank, lane->time);
                LET_CLOCK_CATCH_UP();
                leave_mpi(traffic, lane->endpoint);
            }

            begin_step(replay, lane, step);
            if (step->kind == LOCAL) {
                lane->time += step->cost;
                continue;
            }
            LET_CLOCK_CATCH_UP();
            enter_mpi(traffic, lane->endpoint);
            if (step->kind == POLLED_WORK || step->kind == POLL) {
                lane->time += step->kind == POLLED_WORK ? step->cost : 0;
                LET_CLOCK_CATCH_UP();
            }
            change_rank(rank, lane->time, 0, 1);
            while (step->kind == POLL && stays_for_copy(replay, lane)) {
                LET_CLOCK_CATCH_UP();
                LET_CLOCK_CATCH_UP(); /* again, for what the end of the copy has set off */
            }
            for (lane->listed = step->awaited; !all_done(replay, lane, replay->next_awaited);)
                SUSPEND();
            if (lane->time > clock->now)
                LET_CLOCK_CATCH_UP();
            change_rank(rank, lane->time, 0, -1);
            lane->time += remaining_cost(replay, lane, step) + pay(rank, lane->time);
            if (lane->time > clock->now)
                LET_CLOCK_CATCH_UP();
            leave_mpi(traffic, lane->endpoint);
        }
        if (lane->ends_rank) { /* MPI_Finalize gives progress to whatever is left */
            LET_CLOCK_CATCH_UP();
            enter_mpi(traffic, lane->endpoint);
        }
    }
}

/* Puts a row in front of a list. */
static inline void prepend(int32_t *list, int32_t *next, int64_t row)
{
    next[row] = *list;
    *list = row + 1;
}

static void list_by_step(struct kernel *kernel, struct replay *replay)
{
    COLUMN(int8_t, graph, role);
    COLUMN(int64_t, model, post_step);
    COLUMN(int64_t, model, awaited_in);
    COLUMN(int64_t, model, awaited_before);
    COLUMN(int64_t, model, after_step);
    SCRATCH(int32_t, next_post, LENGTH(graph_role));
    SCRATCH(int32_t, next_awaited, LENGTH(graph_role));
    SCRATCH(int32_t, next_awaited_before, LENGTH(graph_role));
    SCRATCH(int32_t, next_after, LENGTH(model_after_step));
    struct step *steps = replay->steps;
    for (int64_t row = LENGTH(graph_role); row--;) {
        if (graph_role[row] == UNTIED)
            continue;
        if (model_post_step[row] != NONE)
            prepend(&steps[model_post_step[row]].posts, next_post, row);
        if (model_awaited_in[row] != NONE)
            prepend(&steps[model_awaited_in[row]].awaited, next_awaited, row);
        if (model_awaited_before[row] != NONE)
            prepend(&steps[model_awaited_before[row]].awaited_before, next_awaited_before, row);
    }
    for (int64_t row = LENGTH(model_after_step); row--;) {
        if (model_after_step[row] != NONE)
            prepend(&steps[model_after_step[row]].after, next_after, row);
    }
    replay->next_post = next_post;
    replay->next_awaited = next_awaited;
    replay->next_awaited_before = next_awaited_before;
    replay->next_after = next_after;
}

/* A lane begins when it did in the run, unless its first step follows another. */
static void start_lanes(struct kernel *kernel, struct replay *replay)
{
    COLUMN(int64_t, steps, lane);
    COLUMN(int64_t, steps, rank);
    COLUMN(int64_t, graph, first);
    COLUMN(int64_t, graph, last);
    int64_t count = LENGTH(steps_lane), lane_count = 0;
    SCRATCH(bool, is_marker, count);
    FOR (rank, LENGTH(graph_first))
        is_marker[graph_first[rank]] = is_marker[graph_last[rank]] = true;
    FOR (step, count)
        lane_count += !step || steps_lane[step] != steps_lane[step - 1];
    SCRATCH(struct lane, lanes, lane_count);
    struct clock *clock = &replay->traffic.flows.clock;
    for (int64_t first = 0, stop = 0; first < count; first = stop, lanes++) {
        while (stop < count && steps_lane[stop] == steps_lane[first])
            stop++;
        *lanes = (struct lane){.endpoint = &replay->traffic.endpoints[steps_rank[first]],
                               .step = first,
                               .stop = stop,
                               .ends_rank = is_marker[stop - 1]};
        bool alone = is_marker[first] || !replay->steps[first].after;
        lanes->time = alone ? replay->recorded_start[first] : clock->now;
        plan(clock, lanes->time, RESUME, lanes);
    }
}

KERNEL(replay)
{
    COLUMN(int64_t, steps, start);
    COLUMN(int64_t, steps, end);
    COLUMN(int64_t, steps, beside);
    COLUMN(int8_t, steps, kind);
    COLUMN(int64_t, after, earlier);
    COLUMN(double, model, gap_ns);
    COLUMN(bool, model, gap_progresses);
    COLUMN(double, model, cost_ns);
    COLUMN(double, model, after_lag_ns);
    int64_t count = LENGTH(steps_start), earliest = INT64_MAX;
    OUTPUT(double, start, count);
    OUTPUT(double, end, count);
    SCRATCH(struct step, steps, count);
    FOR (row, count) {
        steps[row] = (struct step){.gap = larger(0, model_gap_ns[row]),
                                   .cost = larger(0, model_cost_ns[row]),
                                   .kind = steps_kind[row],
                                   .gap_progresses = model_gap_progresses[row],
                                   .has_work_beside = steps_beside[row]};
        start[row] = end[row] = NAN;
        earliest = least(earliest, steps_start[row]);
    }
    struct replay run = {.steps = steps,
                         .recorded_start = steps_start,
                         .recorded_end = steps_end,
                         .beside = steps_beside,
                         .earlier = after_earlier,
                         .lag = model_after_lag_ns,
                         .start = start,
                         .end = end};
    start_traffic(&run.traffic, kernel, earliest);
    list_by_step(kernel, &run);
    start_lanes(kernel, &run);
    for (struct event event; next_event(&run.traffic.flows.clock, &event);) {
        if (event.action == RESUME)
            run_lane(&run, event.subject);
        else
            handle(&run.traffic, &event);
    }
    OUTPUT(int64_t, event_count, 1);
    *event_count = run.traffic.flows.clock.planned;
}
