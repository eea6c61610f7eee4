/* One column of every rank, in the format that columns.py describes. */
#include "native/kernel.h"

#include <string.h>

enum { DELTA = 0x10, HEADER_BYTES = 17 };

struct range {
    int64_t least, most;
};

static inline void widen(struct range *range, int64_t value)
{
    range->least = value < range->least ? value : range->least;
    range->most = value > range->most ? value : range->most;
}

static inline int64_t step(const int64_t *values, int64_t row)
{
    return row ? values[row] - values[row - 1] : 0;
}

/* Returns the number of bytes. */
static int64_t encode(const int64_t *values, int64_t rows, uint8_t *target)
{
    struct range plain = {values[0], values[0]}, steps = {0, 0};
    FOR (row, rows) {
        widen(&plain, values[row]);
        widen(&steps, step(values, row));
    }
    int is_delta = (steps.most - steps.least) * 2 < plain.most - plain.least, width = 0;
    struct range stored = is_delta ? steps : plain;
    for (uint64_t rest = (uint64_t)(stored.most - stored.least); rest; rest >>= 8)
        width++;
    double header[] = {(double)stored.least, (double)values[0]};
    target[0] = (uint8_t)(width | (is_delta ? DELTA : 0));
    memcpy(target + 1, header, sizeof header);
    FOR (plane, width)
        FOR (row, rows) {
            int64_t value = is_delta ? step(values, row) : values[row];
            target[HEADER_BYTES + plane * rows + row] = (uint8_t)((value - stored.least) >> (8 * plane));
        }
    return HEADER_BYTES + width * rows;
}

/* `firsts` and `offsets` hold where each rank begins, and then the end. No rows take no bytes. */
KERNEL(encode_column)
{
    INPUT(int64_t, values);
    INPUT(int64_t, firsts);
    int64_t room = HEADER_BYTES * LENGTH(firsts) + 8 * LENGTH(values);
    OUTPUT(uint8_t, data, room);
    OUTPUT(int64_t, offsets, LENGTH(firsts));
    int64_t size = offsets[0] = 0;
    FOR (slot, LENGTH(firsts) - 1) {
        int64_t rows = firsts[slot + 1] - firsts[slot];
        size += rows ? encode(values + firsts[slot], rows, data + size) : 0;
        offsets[slot + 1] = size;
    }
    RESIZE(data, size);
}
