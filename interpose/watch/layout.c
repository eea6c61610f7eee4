#include "watch/layout.h"

#include "pmpi/type_tree.h"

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
    for (int64_t number = 0; number < type->numbers[0]; number++) {
        struct type_block block = type_block(type, number);
        int64_t bytes = block.length * block.child->size;
        if (position < bytes)
            return locate_in_run(block.child, position, block.displacement);
        position -= bytes;
    }
    return (struct element){0};
}

static struct element locate_in_subarray(const struct type *type, int64_t position)
{
    const struct type *child = type->children;
    int64_t index = position / child->size, stride = child->extent, displacement = 0;
    for (int64_t number = 0; number < type->numbers[0]; number++) {
        struct type_axis axis = type_axis(type, number);
        displacement += (axis.start + index % axis.subsize) * stride;
        index /= axis.subsize;
        stride *= axis.size;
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
    struct type type = type_of(datatype);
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
    type_release(&type);
}
