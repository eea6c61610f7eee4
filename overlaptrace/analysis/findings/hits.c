#include "arrays/intervals.h"

enum { PLACE_SHIFT = 32 };

/* One over the number of hits with the same thing and place. Things are numbered from 0, not too sparsely. */
KERNEL(shares_of_things)
{
    INPUT(int64_t, thing);
    INPUT(int64_t, place);
    int64_t count = LENGTH(thing), things = 0;
    FOR (hit, count)
        things = most(things, thing[hit] + 1);
    OUTPUT(double, share, count);
    /* A thing's first hit at each place, one more than its number, in a chain. */
    SCRATCH(int32_t, first, things);
    SCRATCH(int32_t, next, count);
    UNSET_SCRATCH(int32_t, leader, count);
    FOR (hit, count) {
        int32_t *link = &first[thing[hit]];
        while (*link && place[*link - 1] != place[hit])
            link = &next[*link - 1];
        if (!*link)
            *link = hit + 1;
        share[leader[hit] = *link - 1]++;
    }
    for (int64_t hit = count - 1; hit >= 0; hit--)
        share[hit] = 1 / share[leader[hit]];
}

/* For each of some batches, in order: a sample of its hits, and the first of its costliest instance. */
KERNEL(pick_hits)
{
    INPUT(int64_t, batch);
    INPUT(bool, owned);
    INPUT(int32_t, call);
    INPUT(double, cost_ns);
    INPUT(int64_t, batches);
    INPUT(int64_t, strides);
    SCALAR(int64_t, calls);
    int64_t count = LENGTH(batch), sampled = 0, found = 0;
    UNSET_OUTPUT(int64_t, sample, count);
    OUTPUT(int64_t, worst, LENGTH(batches));
    OUTPUTS(costs, LENGTH(batches), double *instance_ns, *longest_ns);
    SCRATCH(int64_t, seen, LENGTH(batches));
    /* As in shares_of_things, with the call as the thing. */
    SCRATCH(int32_t, first, calls);
    SCRATCH(int32_t, next, count);
    UNSET_SCRATCH(int32_t, leader, count);
    SCRATCH(double, instance_ns, count);
    FOR (hit, count) {
        int32_t *link = &first[call[hit]];
        while (*link && batch[*link - 1] >> PLACE_SHIFT != batch[hit] >> PLACE_SHIFT)
            link = &next[*link - 1];
        if (!*link)
            *link = hit + 1;
        instance_ns[leader[hit] = *link - 1] += cost_ns[hit];
    }
    FOR (hit, count) {
        found = count_up_to(batches, LENGTH(batches), batch[hit], found);
        int64_t own = found - 1;
        if (!owned[hit] || !found || batches[own] != batch[hit])
            continue;
        double ns = instance_ns[leader[hit]];
        if (!seen[own] || ns > costs.instance_ns[own] ||
            (ns == costs.instance_ns[own] && call[hit] < call[worst[own]])) {
            costs.instance_ns[own] = ns;
            worst[own] = hit;
        }
        if (cost_ns[hit] > costs.longest_ns[own])
            costs.longest_ns[own] = cost_ns[hit];
        /* One hit of each stride, at no fixed point of it, since a program's own period may be the same. */
        uint64_t turn = seen[own] / strides[own], chosen = (turn * 0x9E3779B97F4A7C15 >> 32) % strides[own];
        if ((uint64_t)seen[own]++ == turn * strides[own] + chosen)
            sample[sampled++] = hit;
    }
    RESIZE(sample, sampled);
}
