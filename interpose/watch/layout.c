#include "watch/layout.h"

#include "pmpi/abi.h"
#include "pmpi/library.h"

#include <stdlib.h>

enum { DEEPEST_TYPE = 32 };

/* A datatype as its constructor was called. `numbers` holds the integer, address and large-count
 * arguments in that order, which is the order of the parameters for all but subarrays. */
struct type {
    enum combiner combiner;
    int64_t size, extent;
    bool large;
    int64_t *numbers, child_count;
    struct type *children;
};

static void release(struct type *type)
{
    for (int64_t i = 0; i < type->child_count; i++)
        release(&type->children[i]);
    free(type->children);
    free(type->numbers);
}

static bool is_predefined(enum combiner combiner)
{
    return combiner == COMBINER_NAMED || (combiner >= COMBINER_F90_REAL && combiner <= COMBINER_F90_INTEGER);
}

/* The narrow envelope call is an error on a type that a large-count constructor made. */
static enum combiner envelope(word handle, int64_t counts[4])
{
    int code = -1, narrow[4] = {0};
    if (HAS_PMPI(Type_get_envelope_c))
        PMPI(Type_get_envelope_c, handle, &counts[0], &counts[1], &counts[2], &counts[3], &code);
    else {
        PMPI(Type_get_envelope, handle, &narrow[0], &narrow[1], &narrow[3], &code);
        for (int i = 0; i < 4; i++)
            counts[i] = narrow[i];
    }
    enum combiner combiner = COMBINER_NAMED;
    while (combiner < COMBINER_OTHER && abi.combiners[combiner] != code)
        combiner++;
    return combiner;
}

static void parse(struct type *type, word handle, int depth)
{
    int64_t counts[4] = {0}, lower;
    type->combiner = envelope(handle, counts);
    PMPI(Type_size_x, handle, &type->size);
    PMPI(Type_get_extent_x, handle, &lower, &type->extent);
    if (is_predefined(type->combiner) || type->combiner == COMBINER_OTHER)
        return;

    int64_t integer_count = counts[0], address_count = counts[1], large_count = counts[2],
            child_count = counts[3];
    int *integers = calloc((size_t)integer_count + 1, sizeof *integers);
    word *handles = calloc((size_t)child_count + 1, sizeof *handles);
    type->numbers = calloc((size_t)(integer_count + address_count + large_count) + 1, sizeof *type->numbers);
    type->children = calloc((size_t)child_count + 1, sizeof *type->children);
    if (!integers || !handles || !type->numbers || !type->children || depth > DEEPEST_TYPE) {
        type->combiner = COMBINER_OTHER;
        child_count = integer_count = 0;
    } else if (HAS_PMPI(Type_get_envelope_c))
        PMPI(Type_get_contents_c, handle, integer_count, address_count, large_count, child_count, integers,
             type->numbers + integer_count, type->numbers + integer_count + address_count, handles);
    else
        PMPI(Type_get_contents, handle, integer_count, address_count, child_count, integers,
             type->numbers + integer_count, handles);
    type->large = large_count > 0;
    for (int64_t i = 0; i < integer_count; i++)
        type->numbers[i] = integers[i];
    for (; type->child_count < child_count; type->child_count++) {
        word child = handle_at((word)handles, type->child_count);
        parse(&type->children[type->child_count], child, depth + 1);
        enum combiner combiner = type->children[type->child_count].combiner;
        if (!is_predefined(combiner) && type->children[type->child_count].numbers)
            PMPI(Type_free, &child);
    }
    free(integers);
    free(handles);
}

/* The basic element that holds one byte of the message. */
struct element {
    int64_t displacement; /* of the element's first byte */
    int64_t offset, size; /* of the byte within it; size is 0 if the type is not understood */
};

static struct element locate(const struct type *type, int64_t position);

static struct element locate_in_run(const struct type *type, int64_t position, int64_t displacement)
{
    struct element element = locate(type, position % type->size);
    element.displacement += displacement + position / type->size * type->extent;
    return element;
}

static struct element locate_in_blocks(const struct type *type, int64_t position)
{
    enum combiner combiner = type->combiner;
    bool one_length = combiner == COMBINER_INDEXED_BLOCK || combiner == COMBINER_HINDEXED_BLOCK;
    bool in_elements = combiner == COMBINER_INDEXED || combiner == COMBINER_INDEXED_BLOCK;
    int64_t blocks = type->numbers[0];
    const int64_t *lengths = type->numbers + 1, *displacements = lengths + (one_length ? 1 : blocks);
    for (int64_t block = 0; block < blocks; block++) {
        const struct type *child = &type->children[combiner == COMBINER_STRUCT ? block : 0];
        int64_t bytes = lengths[one_length ? 0 : block] * child->size;
        if (position < bytes)
            return locate_in_run(child, position, displacements[block] * (in_elements ? child->extent : 1));
        position -= bytes;
    }
    return (struct element){0};
}

static struct element locate_in_subarray(const struct type *type, int64_t position)
{
    const struct type *child = type->children;
    int64_t dimensions = type->numbers[0], order = type->numbers[type->large ? 1 : 1 + 3 * dimensions];
    const int64_t *sizes = type->numbers + (type->large ? 2 : 1), *subsizes = sizes + dimensions,
                  *starts = subsizes + dimensions;
    int64_t index = position / child->size, stride = child->extent, displacement = 0;
    for (int64_t i = 0; i < dimensions; i++) {
        int64_t axis = order == abi.order_c ? dimensions - 1 - i : i;
        displacement += (starts[axis] + index % subsizes[axis]) * stride;
        index /= subsizes[axis];
        stride *= sizes[axis];
    }
    return locate_in_run(child, position % child->size, displacement);
}

static struct element locate(const struct type *type, int64_t position)
{
    const struct type *child = type->children;
    switch (type->combiner) {
    case COMBINER_NAMED:
    case COMBINER_F90_REAL:
    case COMBINER_F90_COMPLEX:
    case COMBINER_F90_INTEGER: /* pairs such as MPI_SHORT_INT have holes */
        return (struct element){0, position, type->size == type->extent ? type->size : 0};
    case COMBINER_DUP:
    case COMBINER_RESIZED:
    case COMBINER_CONTIGUOUS: return locate_in_run(child, position, 0);
    case COMBINER_VECTOR:
    case COMBINER_HVECTOR: {
        int64_t block = type->numbers[1] * child->size;
        int64_t stride = type->numbers[2] * (type->combiner == COMBINER_VECTOR ? child->extent : 1);
        return locate_in_run(child, position % block, position / block * stride);
    }
    case COMBINER_SUBARRAY: return locate_in_subarray(type, position);
    case COMBINER_OTHER: return (struct element){0};
    default: return locate_in_blocks(type, position);
    }
}

/* How many bytes of the message, up to eight, lie side by side in memory from `position` on. */
static unsigned adjacent_bytes(const struct type *type, int64_t position, int64_t displacement)
{
    unsigned bytes = 0;
    while (bytes < 8) {
        struct element element = locate_in_run(type, position + bytes, 0);
        if (!element.size || element.displacement + element.offset != displacement + bytes)
            break;
        bytes += (unsigned)(element.size - element.offset);
    }
    return bytes;
}

static int64_t position_of(int index, int64_t bytes)
{
    int64_t last = bytes - 8;
    return index == WATCHED_WORDS - 1 ? last : last / (WATCHED_WORDS - 1) * index & ~(int64_t)7;
}

void layout_find(struct layout *layout, word datatype, int64_t count)
{
    /* Many programs change the count with every message, and nearly all of those use a basic type. */
    if (layout->count && layout->basic_bytes) {
        layout->count = count;
        for (int i = 0; i < WATCHED_WORDS; i++)
            layout->positions[i] =
                (uint64_t)(layout->displacements[i] = position_of(i, layout->basic_bytes * count));
        return;
    }
    struct type type = {0};
    parse(&type, datatype, 0);
    *layout = (struct layout){.count = count, .width = 8};
    if (is_predefined(type.combiner) && type.size == type.extent && 8 % type.size == 0)
        layout->basic_bytes = (unsigned)type.size;
    for (int i = 0; i < WATCHED_WORDS && layout->width; i++) {
        int64_t position = position_of(i, type.size * count);
        struct element element = locate_in_run(&type, position, 0);
        position -= element.offset;
        layout->positions[i] = (uint64_t)position;
        layout->displacements[i] = element.displacement;
        for (unsigned adjacent = adjacent_bytes(&type, position, element.displacement);
             layout->width > adjacent;)
            layout->width /= 2;
    }
    release(&type);
}
