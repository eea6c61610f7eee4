#include "gpu/opencl/memory.h"

#include "gpu/opencl/order.h"
#include "gpu/runtimes.h"

#include <search.h>
#include <stdlib.h>

struct range {
    struct mapping is;
    struct range *next;
};

/* Allocations never overlap, and may be many: a tree. Mappings may overlap, and are few: a list. */
static void *allocations;
static struct range *mappings;
static atomic_bool has_lost_track;

static int by_place(const void *one, const void *other)
{
    const struct mapping *a = one, *b = other;
    return (a->address >= b->address + b->bytes) - (b->address >= a->address + a->bytes);
}

static void forget_allocations(struct mapping within)
{
    for (struct mapping **found; (found = tfind(&within, &allocations, by_place));) {
        struct mapping *allocation = *found;
        tdelete(allocation, &allocations, by_place);
        free(allocation);
    }
}

/* A program may free what it has not unmapped. */
static void forget_mappings(struct mapping within)
{
    for (struct range **link = &mappings, *range; (range = *link);)
        if (by_place(&within, &range->is))
            link = &range->next;
        else {
            *link = range->next;
            free(range);
        }
}

static void forget_allocation(word address)
{
    pthread_mutex_lock(&opencl_lock);
    forget_allocations((struct mapping){.address = address, .bytes = 1});
    pthread_mutex_unlock(&opencl_lock);
}

word memory_allocate(const struct binding *called, word *arguments)
{
    const struct opencl_function *function = called->function;
    word address = pass_on(called, arguments), bytes = arguments[function->at.bytes];
    if (!address || !bytes)
        return address;
    /* The host may touch coarse-grained SVM only while it is mapped. */
    enum memory_kind kind = function->memory;
    if (function->at.flags)
        kind =
            arguments[function->at.flags] & OPENCL_MEM_SVM_FINE_GRAIN_BUFFER ? MEMORY_MANAGED : MEMORY_DEVICE;
    struct mapping *allocation = malloc(sizeof *allocation);
    pthread_mutex_lock(&opencl_lock);
    if (allocation) {
        *allocation = (struct mapping){.address = address, .bytes = bytes, .kind = kind};
        forget_allocations(*allocation); /* those that went with their context */
        forget_mappings(*allocation);
    }
    if (!allocation || !tsearch(allocation, &allocations, by_place))
        has_lost_track = true;
    pthread_mutex_unlock(&opencl_lock);
    gpu_runtimes |= RUNTIME_OPENCL;
    return address;
}

/* First, since another thread may be given the address at once. */
word memory_free(const struct binding *called, word *arguments)
{
    forget_allocation(arguments[1]);
    return pass_on(called, arguments);
}

word memory_free_in_turn(const struct binding *called, word *arguments)
{
    const word *addresses = (const word *)arguments[2];
    bool frees_itself = arguments[3];
    for (uint32_t i = 0; addresses && !frees_itself && i < (uint32_t)arguments[1]; i++)
        forget_allocation(addresses[i]);
    return order_marker(called, arguments);
}

void memory_mapped(struct mapping mapping)
{
    struct range *range = malloc(sizeof *range);
    if (!range)
        return;
    pthread_mutex_lock(&opencl_lock);
    *range = (struct range){mapping, mappings};
    mappings = range;
    pthread_mutex_unlock(&opencl_lock);
    gpu_runtimes |= RUNTIME_OPENCL;
}

struct mapping memory_unmapped(word address)
{
    pthread_mutex_lock(&opencl_lock);
    struct range **link = &mappings;
    while (*link && (*link)->is.address != address)
        link = &(*link)->next;
    struct range *range = *link;
    if (range)
        *link = range->next;
    pthread_mutex_unlock(&opencl_lock);
    struct mapping mapping = range ? range->is : (struct mapping){0};
    free(range);
    return mapping;
}

enum memory_kind memory_kind_in_opencl(word address)
{
    struct mapping byte = {.address = address, .bytes = 1};
    pthread_mutex_lock(&opencl_lock);
    const struct range *range = mappings;
    while (range && by_place(&byte, &range->is))
        range = range->next;
    struct mapping **allocation = tfind(&byte, &allocations, by_place);
    enum memory_kind kind = allocation ? (*allocation)->kind : has_lost_track ? MEMORY_UNKNOWN : MEMORY_HOST;
    /* Fine-grained SVM is shared with the device even while it is mapped. */
    if (range && (!allocation || kind == MEMORY_DEVICE))
        kind = range->is.kind;
    pthread_mutex_unlock(&opencl_lock);
    return kind;
}
