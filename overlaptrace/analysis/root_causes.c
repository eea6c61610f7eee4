/* Follows waiting back to the work that began it. root_causes.py gives the method. */
#include "analysis/evidence.h"

/* For each wait, when its rank and the late one had last been in step, or NONE. Operations come in the order
 * of the calls that completed them. */
KERNEL(last_meetings)
{
    READ(operations);
    READ(lifetimes);
    INPUT(bool, waited);
    READ(calls);
    SCALAR(int64_t, ranks);
    SCALAR(int64_t, communicators);
    int64_t count = operations.rows;
    OUTPUT(int64_t, met, count);
    SCRATCH(int32_t, first_of_call, calls.rows); /* one more than each operation, in chains */
    UNSET_SCRATCH(int32_t, next_of_call, count);
    /* Times on the axis, so those that another rank left behind lie before all of this one's. */
    SCRATCH(int64_t, with_peer, ranks);
    SCRATCH(int64_t, with_all, communicators + 1);

    FOR (row, count) {
        if (operations.complete_call[row] != NONE) {
            next_of_call[row] = first_of_call[operations.complete_call[row]];
            first_of_call[operations.complete_call[row]] = row + 1;
        }
    }
    FOR (call, calls.rows) {
        for (int64_t row = first_of_call[call] - 1; row != NONE; row = next_of_call[row] - 1)
            if (waited[row])
                met[row] = most(with_peer[operations.rank[lifetimes.awaited[row]]],
                                with_all[operations.comm[row] + 1]);
        for (int64_t row = first_of_call[call] - 1; row != NONE; row = next_of_call[row] - 1) {
            int64_t peer = waited[row] ? operations.rank[lifetimes.awaited[row]] : operations.peer[row];
            int64_t *last = lifetimes.is_collective[row] ? &with_all[operations.comm[row] + 1]
                            : (lifetimes.is_receive[row] || waited[row]) && peer != NONE ? &with_peer[peer]
                                                                                         : NULL;
            if (last)
                *last = most(*last, lifetimes.ready[row]);
        }
    }
}

/* One rank's own time by place: the gap before each of its calls, and what is not waiting in that call. */
struct profile {
    const int64_t *start, *waited, *end;
    const int32_t *place;
    int64_t count;
    double *time;     /* by place */
    int32_t *touched; /* the places with any */
    int64_t places;
    int64_t all_places, block; /* calls in a block */
    const double *before;      /* for each block, the time by place of all calls before it */
};

/* Only so many of a rank's waits in one stretch pass a cost on, the last. */
enum { MOST_WAITS = 1 << 12 };

static inline void add_time(struct profile *profile, int64_t place, double ns, bool is_late)
{
    if (ns <= 0 || (!is_late && profile->time[place] <= 0))
        return;
    if (is_late && profile->time[place] == 0)
        profile->touched[profile->places++] = place;
    profile->time[place] += is_late ? ns : -ns;
}

static inline int64_t own_time(const struct profile *profile, int64_t call, int64_t from, int64_t to)
{
    int64_t gap = least(profile->start[call], to) - (call ? most(profile->end[call - 1], from) : from);
    return most(gap, 0) + most(least(profile->end[call], to) - most(profile->waited[call], from), 0);
}

/* Adds the late rank's time, or takes away that of the rank that waited. `guess` is a call near `to`. */
static inline void add_stretch(struct profile *profile, int64_t from, int64_t to, int64_t *guess,
                               bool is_late)
{
    int64_t last = *guess = count_up_to(profile->end, profile->count, to - 1, *guess), block = profile->block;
    for (int64_t call = least(last, profile->count - 1); call >= 0; call--) {
        add_time(profile, profile->place[call], own_time(profile, call, from, to), is_late);
        if (!call || profile->end[call - 1] <= from)
            break;
        if (call % block)
            continue;
        /* Whole blocks of a long stretch are taken at once. */
        int64_t first = count_up_to(profile->end, profile->count, from, call) / block + 1;
        if (first < call / block) {
            const double *through = profile->before + call / block * profile->all_places;
            FOR (place, profile->all_places)
                add_time(profile, place,
                         through[place] - profile->before[first * profile->all_places + place], is_late);
            call = first * block;
        }
    }
}

KERNEL(charge_waits)
{
    /* In order of rank and then of end. Times are on the axis, and `shift` leads to the late rank's,
     * whose calls are known from `resumed` on. */
    INPUTS(waits, int64_t *end, *length, *met, *resumed, *origin, *shift; int32_t *late_place, *rank,
           *late_rank; bool *owned);
    INPUT(int64_t, latest_first);
    INPUTS(pieces, int64_t *start, *waited, *end; int32_t *place);
    SCALAR(int64_t, places);
    SCALAR(int64_t, ranks);
    int64_t count = waits.rows, charged = 0;
    UNSET_OUTPUTS(charges, count + places, int32_t *rank, *place; double *ns);
    SCRATCH(double, passed_on, count);
    SCRATCH(bool, is_done, count);
    SCRATCH(double, time, places);
    SCRATCH(int32_t, touched, places);
    SCRATCH(int64_t, guesses, 2 * ranks); /* the wait and the call of each rank that were last looked at */
    int64_t block = 1024 + places, blocks = pieces.rows / block;
    SCRATCH(double, before, (blocks + 1) * places);
    struct profile profile = {pieces.start, pieces.waited, pieces.end, pieces.place,
                              pieces.rows,  time,          touched,    0,
                              places,       block,         before};
    FOR (number, count ? blocks : 0) {
        double *sums = before + (number + 1) * places;
        FOR (place, places)
            sums[place] = sums[place - places];
        /* A rank's first call follows the last of the rank before it, and is never within a stretch. */
        for (int64_t call = most(number * block, 1); call < (number + 1) * block; call++)
            sums[pieces.place[call]] += own_time(&profile, call, 0, INT64_MAX);
    }

    FOR (turn, count) {
        int64_t wait = latest_first[turn], end = waits.end[wait], shift = waits.shift[wait];
        double cost = waits.owned[wait] * waits.length[wait] + passed_on[wait];
        is_done[wait] = true;
        bool has_met = waits.met[wait] > waits.origin[wait];
        /* What led to a wait in the margin may lie before the window. */
        if (cost <= 0 || (!has_met && !waits.owned[wait]))
            continue;
        int64_t from = has_met ? least(waits.met[wait], end - waits.length[wait]) : waits.origin[wait];

        int64_t *guess = &guesses[2 * waits.late_rank[wait]];
        int64_t last = *guess = count_up_to(waits.end, count, end + shift, *guess), first = last;
        double theirs = 0, own = 0;
        for (; first && waits.end[first - 1] > from + shift && last - first < MOST_WAITS; first--) {
            if (waits.shift[first - 1] == -shift) { /* the late rank had waited for this one until then */
                from = waits.end[first - 1] - shift;
                break;
            }
            theirs +=
                !is_done[first - 1] * least(waits.length[first - 1], waits.end[first - 1] - from - shift);
        }
        for (int64_t earlier = wait; earlier >= 0 && waits.end[earlier] > from && wait - earlier < MOST_WAITS;
             earlier--)
            own += least(waits.length[earlier], waits.end[earlier] - from);

        double share = theirs > 0 ? theirs < own ? theirs / own : 1 : 0;
        for (int64_t other = first; other < last && share; other++)
            if (!is_done[other])
                passed_on[other] += cost * share / theirs *
                                    most(least(waits.length[other], waits.end[other] - from - shift), 0);
        if (share == 1)
            continue;

        int64_t resumed = clamp(waits.resumed[wait] - shift, from, end);
        add_stretch(&profile, resumed + shift, end + shift, guess + 1, true);
        add_stretch(&profile, resumed, end, &guesses[2 * waits.rank[wait] + 1], false);
        double excess = 0;
        FOR (at, profile.places)
            excess += time[touched[at]] > 0 ? time[touched[at]] : 0;
        if (charged + profile.places + 1 >= charges.rows) {
            RESIZE_TABLE(charges, 2 * charged + places + 2);
        }
        cost *= 1 - share;
        double unseen = (double)(resumed - end + waits.length[wait]) / waits.length[wait];
        if (unseen > 0) {
            charges.rank[charged] = waits.late_rank[wait];
            charges.place[charged] = NONE;
            charges.ns[charged++] = cost * unseen;
            cost *= 1 - unseen;
        }
        FOR (at, profile.places + !excess) {
            bool is_excess = at < profile.places;
            if (!is_excess || time[touched[at]] > 0) {
                charges.rank[charged] = waits.late_rank[wait];
                charges.place[charged] = is_excess ? touched[at] : waits.late_place[wait];
                charges.ns[charged++] = cost * (is_excess ? time[touched[at]] / excess : 1);
            }
            if (is_excess)
                time[touched[at]] = 0;
        }
        profile.places = 0;
    }
    RESIZE_TABLE(charges, charged);
}
