/* A datatype as its constructors were called. */
#pragma once

#include "pmpi/abi.h"

/* `numbers` holds the integer, address and large-count arguments in that order, which is the order of the
 * parameters for all but subarrays. The first is the number of blocks, or of a subarray's axes. */
struct type {
    enum combiner combiner;
    int64_t size, extent;
    bool large;
    int64_t *numbers, child_count;
    struct type *children;
};

struct type type_of(word handle);
void type_release(struct type *type);
bool is_predefined(enum combiner combiner);

/* Of a struct or of any indexed type. */
struct type_block {
    const struct type *child;
    int64_t length;       /* in children */
    int64_t displacement; /* in bytes */
} type_block(const struct type *type, int64_t number);

/* Of a subarray, in elements. Number 0 is the one that varies fastest. */
struct type_axis {
    int64_t size, subsize, start;
} type_axis(const struct type *type, int64_t number);
