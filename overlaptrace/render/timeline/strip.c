/* The rows of the strip. See strip_table. */
#include "native/kernel.h"

TABLE(strip, int32_t *rank; int8_t *kind; int64_t *start_ns, *end_ns);

static inline void add(struct strip *strip, int32_t rank, int8_t kind, int64_t start, int64_t length)
{
    strip->rank[strip->rows] = rank;
    strip->kind[strip->rows] = kind;
    strip->start_ns[strip->rows] = start;
    strip->end_ns[strip->rows] = start + length;
    strip->rows += length > 0;
}

/* Splits each exposed interval into its parts, and merges those with the other rows. Both tables are in order
 * of rank and then of start, and so is the result. Empty rows are dropped. */
KERNEL(strip_rows)
{
    INPUTS(exposed, int32_t *rank; int64_t *start_ns, *waiting_ns, *transfer_ns, *overhead_ns);
    INPUTS(others, int32_t *rank; int8_t *kind; int64_t *start_ns, *end_ns);
    INPUT(int8_t, exposed_kinds);
    const int64_t *lengths[] = {exposed.waiting_ns, exposed.transfer_ns, exposed.overhead_ns};
    MAKE_UNSET(strip, others.rows + 3 * exposed.rows + 1);
    int64_t other = strip.rows = 0;
#define ADD_OTHER()                                                                                          \
    add(&strip, others.rank[other], others.kind[other], others.start_ns[other],                              \
        others.end_ns[other] - others.start_ns[other])

    FOR (row, exposed.rows) {
        int32_t own = exposed.rank[row];
        int64_t start = exposed.start_ns[row];
        FOR (part, 3) {
            for (; other < others.rows && others.rank[other] <= own; other++) {
                if (others.rank[other] == own && others.start_ns[other] > start)
                    break;
                ADD_OTHER();
            }
            add(&strip, own, exposed_kinds[part], start, lengths[part][row]);
            start += lengths[part][row];
        }
    }
    for (; other < others.rows; other++)
        ADD_OTHER();
    RESIZE_TABLE(strip, strip.rows);
}
