#include "mpi/grain.h"

#include "pmpi/type_tree.h"

#include <math.h>

/* The contiguous blocks of one element, and the bytes from each one's start to the next one's, in all. They
 * are doubles so that nothing overflows, and NaN where a constructor is not understood. */
struct cut {
    double blocks, distance;
};

static struct cut cut_of(const struct type *type);

static bool is_dense(const struct type *type, struct cut cut)
{
    return cut.blocks == 1 && type->size == type->extent;
}

static struct cut repeated(struct cut each, double bytes, int64_t count, double stride)
{
    if (count <= 0 || !each.blocks)
        return (struct cut){0};
    if (each.blocks == 1 && stride == bytes)
        return each;
    return (struct cut){each.blocks * (double)count,
                        each.distance * (double)count + fabs(stride - each.distance) * (double)(count - 1)};
}

static struct cut run_of(const struct type *child, struct cut each, int64_t count)
{
    return repeated(each, (double)child->size, count, (double)child->extent);
}

static struct cut cut_of_blocks(const struct type *type)
{
    struct cut all = {0}, each = {0};
    const struct type *known = NULL;
    double begun = 0, dense_until = NAN;
    for (int64_t number = 0; number < type->numbers[0]; number++) {
        struct type_block block = type_block(type, number);
        if (block.child != known)
            each = cut_of(known = block.child);
        struct cut run = run_of(block.child, each, block.length);
        double start = (double)block.displacement;
        if (!run.blocks)
            continue;
        if (!is_dense(block.child, each) || start != dense_until) {
            all.distance += run.distance + (all.blocks ? fabs(start - begun) : 0);
            all.blocks += run.blocks;
            begun = start + run.distance;
        }
        dense_until =
            is_dense(block.child, each) ? start + (double)block.length * (double)block.child->size : NAN;
    }
    return all;
}

static struct cut cut_of_subarray(const struct type *type)
{
    struct cut cut = cut_of(type->children);
    double bytes = (double)type->children->size, stride = (double)type->children->extent;
    for (int64_t number = 0; number < type->numbers[0]; number++) {
        struct type_axis axis = type_axis(type, number);
        cut = repeated(cut, bytes, axis.subsize, stride);
        bytes *= (double)axis.subsize;
        stride *= (double)axis.size;
    }
    return cut;
}

static struct cut cut_of(const struct type *type)
{
    const struct type *child = type->children;
    if (is_predefined(type->combiner) || !type->size)
        return (struct cut){type->size > 0, 0};
    switch (type->combiner) {
    case COMBINER_DUP:
    case COMBINER_RESIZED: return cut_of(child);
    case COMBINER_CONTIGUOUS: return run_of(child, cut_of(child), type->numbers[0]);
    case COMBINER_VECTOR:
    case COMBINER_HVECTOR: {
        double unit = type->combiner == COMBINER_VECTOR ? (double)child->extent : 1;
        return repeated(run_of(child, cut_of(child), type->numbers[1]),
                        (double)type->numbers[1] * (double)child->size, type->numbers[0],
                        (double)type->numbers[2] * unit);
    }
    case COMBINER_SUBARRAY: return cut_of_subarray(type);
    case COMBINER_OTHER: return (struct cut){NAN, NAN};
    default: return cut_of_blocks(type);
    }
}

static enum constructor constructor_of(const struct type *type)
{
    static const uint8_t constructors[COMBINER_OTHER + 1] = {
        [COMBINER_VECTOR] = MADE_AS_VECTOR,         [COMBINER_HVECTOR] = MADE_AS_VECTOR,
        [COMBINER_INDEXED] = MADE_AS_INDEXED,       [COMBINER_HINDEXED] = MADE_AS_INDEXED,
        [COMBINER_INDEXED_BLOCK] = MADE_AS_INDEXED, [COMBINER_HINDEXED_BLOCK] = MADE_AS_INDEXED,
        [COMBINER_STRUCT] = MADE_AS_STRUCT,         [COMBINER_SUBARRAY] = MADE_AS_SUBARRAY,
    };
    while (!constructors[type->combiner] && type->child_count)
        type = type->children;
    return constructors[type->combiner] ?: MADE_AS_RESIZED;
}

static uint32_t rounded(double bytes) { return bytes < INT32_MAX ? (uint32_t)(bytes + 0.5) : INT32_MAX; }

struct grain grain_of(word datatype)
{
    struct type type = type_of(datatype);
    struct cut cut = cut_of(&type);
    struct grain grain = {0};
    if (cut.blocks >= 1 && !is_dense(&type, cut)) {
        /* An element of one block is parted only from the next element. */
        double stride = cut.blocks > 1 ? cut.distance / (cut.blocks - 1) : fabs((double)type.extent);
        grain =
            (struct grain){rounded((double)type.size / cut.blocks), rounded(stride), constructor_of(&type)};
    }
    type_release(&type);
    return grain;
}
