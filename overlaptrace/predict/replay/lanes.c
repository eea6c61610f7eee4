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
    double cost, patient_until;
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
#define SUSPEND_AT(label)                                                                                    \
    do {                                                                                                     \
        lane->line = label;                                                                                  \
        return;                                                                                              \
    case label:;                                                                                             \
    } while (0)
#define SUSPEND() SUSPEND_AT(__LINE__)
#define GO_ON_AT(time)                                                                                       \
    do {                                                                                                     \
        if (!reached(clock, lane, time))                                                                     \
            SUSPEND();                                                                                       \
    } while (0)
#define AWAIT(list, next)                                                                                    \
    for (lane->listed = list; lane->listed; lane->listed = next[lane->listed - 1]) {                         \
        if (traffic->operations[lane->listed - 1].done)                                                      \
            continue;                                                                                        \
        traffic->operations[lane->listed - 1].waiting_lane = lane;                                           \
        change_rank(rank, clock->now, 0, 1);                                                                 \
        SUSPEND();                                                                                           \
        change_rank(rank, clock->now, 0, -1);                                                                \
    }

static inline bool reached(struct clock *clock, struct lane *lane, double time)
{
    if (skip_to(clock, time))
        return true;
    plan(clock, time, RESUME, lane);
    return false;
}

static void begin_step(struct replay *replay, struct lane *lane, const struct step *step)
{
    double now = replay->start[lane->step] = replay->traffic.flows.clock.now;
    if (step->has_work_beside) {
        lane->others_done = lane->others_work ? lane->others_done + step->gap : now;
        lane->others_done += replay->beside[lane->step];
        lane->others_work = true;
    }
    for (int32_t listed = step->posts; listed; listed = replay->next_post[listed - 1])
        post(&replay->traffic, &replay->traffic.operations[listed - 1]);
    lane->cost = step->cost;
}

static void end_step(struct replay *replay, struct lane *lane, struct step *step)
{
    struct clock *clock = &replay->traffic.flows.clock;
    replay->end[lane->step] = clock->now;
    while (step->followers.last)
        plan(clock, clock->now, RESUME, dequeue(&step->followers));
}

static void run_lane(struct replay *replay, struct lane *lane)
{
    struct traffic *traffic = &replay->traffic;
    struct clock *clock = &traffic->flows.clock;
    struct rank *rank = &lane->endpoint->rank;
    struct step *step = &replay->steps[lane->step];
    double left;
    switch (lane->line) {
    case 0:
        for (; lane->step < lane->stop; lane->step++, step++) {
            if (lane->others_work && !step->has_work_beside) {
                lane->others_work = false;
                GO_ON_AT(lane->others_done);
            }
            if (step->gap_progresses) {
                enter_mpi(traffic, lane->endpoint);
                GO_ON_AT(clock->now + step->gap);
                GO_ON_AT(clock->now + pay(rank, clock->now));
                leave_mpi(traffic, lane->endpoint);
            } else if (step->gap) {
                GO_ON_AT(clock->now + step->gap);
            }
            for (lane->listed = step->after; lane->listed;
                 lane->listed = replay->next_after[lane->listed - 1]) {
                if (isnan(replay->end[replay->earlier[lane->listed - 1]])) {
                    enqueue(&replay->steps[replay->earlier[lane->listed - 1]].followers, &lane->queued);
                    SUSPEND();
                }
                GO_ON_AT(replay->end[replay->earlier[lane->listed - 1]] + replay->lag[lane->listed - 1]);
            }
            if (step->awaited_before) {
                enter_mpi(traffic, lane->endpoint);
                AWAIT(step->awaited_before, replay->next_awaited_before);
                GO_ON_AT(clock->now + pay(rank, clock->now));
                leave_mpi(traffic, lane->endpoint);
            }

            begin_step(replay, lane, step);
            if (step->kind != LOCAL)
                enter_mpi(traffic, lane->endpoint);
            if (step->kind == POLLED_WORK) {
                lane->cost = 0;
                GO_ON_AT(clock->now + step->cost);
            } else if (step->kind == POLL) {
                /* It stays for a copy that is under way, but no longer than it did in the run. */
                left = replay->recorded_end[lane->step] - replay->recorded_start[lane->step] - step->cost;
                lane->patient_until = clock->now + left;
                GO_ON_AT(clock->now);
                while ((left = smaller(copy_left_ns(&traffic->flows, rank),
                                       lane->patient_until - clock->now)) >= 1 &&
                       clock->now + left > clock->now) {
                    change_rank(rank, clock->now, 0, 1);
                    GO_ON_AT(clock->now + left);
                    GO_ON_AT(clock->now);
                    change_rank(rank, clock->now, 0, -1);
                }
            }
            if (step->kind != LOCAL) {
                AWAIT(step->awaited, replay->next_awaited);
                if (step->kind == OPAQUE)
                    lane->cost = larger(0, replay->start[lane->step] + lane->cost - clock->now);
                lane->cost += pay(rank, clock->now);
            }
            if (lane->cost)
                GO_ON_AT(clock->now + lane->cost);
            if (step->kind != LOCAL)
                leave_mpi(traffic, lane->endpoint);
            end_step(replay, lane, step);
        }
    }
    if (lane->ends_rank) /* MPI_Finalize gives progress to whatever is left */
        enter_mpi(traffic, lane->endpoint);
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
        plan(clock, alone ? replay->recorded_start[first] : clock->now, RESUME, lanes);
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
        steps[row] = (struct step){.gap = model_gap_ns[row],
                                   .cost = model_cost_ns[row],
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
