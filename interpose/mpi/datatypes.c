#include "mpi/datatypes.h"

#include "pmpi/abi.h"
#include "pmpi/library.h"
#include "watch/layout.h"

_Atomic uint64_t datatypes_generation = 1;

void datatypes_forget(void) { datatypes_generation++; }

static inline struct datatype *look_up(struct call *call, word handle)
{
    __auto_type cached = &call->thread->datatypes[cache_index(handle, CACHED_HANDLE_BITS)];
    uint64_t now = PEEK(datatypes_generation);
    if (unlikely(cached->handle != handle || cached->generation != now)) {
        cached->handle = handle;
        cached->generation = now;
        cached->value.size = 0;
        if (cached->value.layout)
            cached->value.layout->count = 0;
        if (abi_is_datatype(handle))
            PMPI(Type_size_x, handle, &cached->value.size);
    }
    return &cached->value;
}

uint64_t datatype_bytes(struct call *call, word datatype, int64_t count)
{
    int64_t size = count > 0 ? look_up(call, handle_of(datatype))->size : 0, bytes;
    return size > 0 && !__builtin_mul_overflow(size, count, &bytes) ? (uint64_t)bytes : 0;
}

const struct layout *datatype_layout(struct call *call, word datatype, int64_t count)
{
    struct datatype *cached = look_up(call, handle_of(datatype));
    if (!cached->layout && !(cached->layout = allocate(sizeof *cached->layout)))
        return NULL;
    if (cached->layout->count != count)
        layout_find(cached->layout, handle_of(datatype), count);
    return cached->layout->width ? cached->layout : NULL;
}
