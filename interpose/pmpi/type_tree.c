#include "pmpi/type_tree.h"

#include "pmpi/library.h"

#include <stdlib.h>

/* A struct may name one large type many times over, and each mention is decoded anew. So all but the first
 * child of each type share this many arguments, beyond which they are not understood. */
enum { DEEPEST_TYPE = 32, MOST_ARGUMENTS = 1 << 18, ARGUMENTS_FOR_A_TYPE = 16 };

void type_release(struct type *type)
{
    for (int64_t i = 0; i < type->child_count; i++)
        type_release(&type->children[i]);
    free(type->children);
    free(type->numbers);
}

bool is_predefined(enum combiner combiner)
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

static void parse(struct type *type, word handle, int depth, int64_t *allowed, bool is_charged)
{
    int64_t counts[4] = {0}, lower;
    type->combiner = envelope(handle, counts);
    PMPI(Type_size_x, handle, &type->size);
    PMPI(Type_get_extent_x, handle, &lower, &type->extent);
    if (is_predefined(type->combiner) || type->combiner == COMBINER_OTHER)
        return;

    *allowed -= is_charged * (counts[0] + counts[1] + counts[2] + (counts[3] + 1) * ARGUMENTS_FOR_A_TYPE);
    bool is_too_much = depth > DEEPEST_TYPE || (is_charged && *allowed < 0);
    if (is_too_much)
        counts[0] = counts[1] = counts[2] = counts[3] = 0;
    int64_t integer_count = counts[0], address_count = counts[1], large_count = counts[2],
            child_count = counts[3];
    int *integers = calloc((size_t)integer_count + 1, sizeof *integers);
    word *handles = calloc((size_t)child_count + 1, sizeof *handles);
    type->numbers = calloc((size_t)(integer_count + address_count + large_count) + 1, sizeof *type->numbers);
    type->children = calloc((size_t)child_count + 1, sizeof *type->children);
    if (!integers || !handles || !type->numbers || !type->children || is_too_much) {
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
        parse(&type->children[type->child_count], child, depth + 1, allowed, is_charged || type->child_count);
        enum combiner combiner = type->children[type->child_count].combiner;
        if (!is_predefined(combiner) && type->children[type->child_count].numbers)
            PMPI(Type_free, &child);
    }
    free(integers);
    free(handles);
}

struct type type_of(word handle)
{
    struct type type = {0};
    parse(&type, handle, 0, &(int64_t){MOST_ARGUMENTS}, false);
    return type;
}

struct type_block type_block(const struct type *type, int64_t number)
{
    enum combiner combiner = type->combiner;
    bool one_length = combiner == COMBINER_INDEXED_BLOCK || combiner == COMBINER_HINDEXED_BLOCK;
    bool in_elements = combiner == COMBINER_INDEXED || combiner == COMBINER_INDEXED_BLOCK;
    const int64_t *lengths = type->numbers + 1,
                  *displacements = lengths + (one_length ? 1 : type->numbers[0]);
    const struct type *child = &type->children[combiner == COMBINER_STRUCT ? number : 0];
    return (struct type_block){child, lengths[one_length ? 0 : number],
                               displacements[number] * (in_elements ? child->extent : 1)};
}

struct type_axis type_axis(const struct type *type, int64_t number)
{
    int64_t dimensions = type->numbers[0], order = type->numbers[type->large ? 1 : 1 + 3 * dimensions];
    const int64_t *sizes = type->numbers + (type->large ? 2 : 1);
    int64_t axis = order == abi.order_c ? dimensions - 1 - number : number;
    return (struct type_axis){sizes[axis], sizes[dimensions + axis], sizes[2 * dimensions + axis]};
}
