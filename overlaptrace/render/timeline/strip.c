/* The rows of the strip. See strip_table. */
#include "native/kernel.h"

struct strip {
    int32_t *rank;
    int8_t *kind;
    int64_t *start, *end;
    int64_t count;
};

static inline void add(struct strip *strip, int32_t rank, int8_t kind, int64_t start, int64_t length)
{
    if (length <= 0)
        return;
    strip->rank[strip->count] = rank;
    strip->kind[strip->count] = kind;
    strip->start[strip->count] = start;
    strip->end[strip->count++] = start + length;
}

/* Splits each exposed interval into its parts, and merges those with the other rows. Both tables are in order
 * of rank and then of start, and so is the result. Empty rows are dropped. */
KERNEL(strip_rows)
{
    COLUMN(int32_t, exposed, rank);
    COLUMN(int64_t, exposed, start_ns);
    COLUMN(int64_t, exposed, waiting_ns);
    COLUMN(int64_t, exposed, transfer_ns);
    COLUMN(int64_t, exposed, overhead_ns);
    COLUMN(int32_t, others, rank);
    COLUMN(int8_t, others, kind);
    COLUMN(int64_t, others, start_ns);
    COLUMN(int64_t, others, end_ns);
    INPUT(int8_t, exposed_kinds);
    const int64_t *lengths[] = {exposed_waiting_ns, exposed_transfer_ns, exposed_overhead_ns};
    int64_t room = LENGTH(others_rank), other = 0;
    FOR (part, 3)
        FOR (row, LENGTH(exposed_rank))
            room += lengths[part][row] > 0;
    OUTPUT(int32_t, rank, room);
    OUTPUT(int8_t, kind, room);
    OUTPUT(int64_t, start_ns, room);
    OUTPUT(int64_t, end_ns, room);
    struct strip strip = {rank, kind, start_ns, end_ns, 0};
#define ADD_OTHER()                                                                                          \
    add(&strip, others_rank[other], others_kind[other], others_start_ns[other],                              \
        others_end_ns[other] - others_start_ns[other])

    FOR (row, LENGTH(exposed_rank)) {
        int32_t own = exposed_rank[row];
        int64_t start = exposed_start_ns[row];
        FOR (part, 3) {
            for (; other < LENGTH(others_rank) && others_rank[other] <= own; other++) {
                if (others_rank[other] == own && others_start_ns[other] > start)
                    break;
                ADD_OTHER();
            }
            add(&strip, own, exposed_kinds[part], start, lengths[part][row]);
            start += lengths[part][row];
        }
    }
    for (; other < LENGTH(others_rank); other++)
        ADD_OTHER();
    RESIZE(rank, strip.count);
    RESIZE(kind, strip.count);
    RESIZE(start_ns, strip.count);
    RESIZE(end_ns, strip.count);
}
