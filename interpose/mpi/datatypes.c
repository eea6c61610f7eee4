#include "mpi/datatypes.h"

#include "core/handles.h"
#include "mpi/grain.h"
#include "pmpi/abi.h"
#include "pmpi/library.h"
#include "watch/layout.h"

#include <stdlib.h>

_Atomic uint64_t datatypes_generation = 1;

/* Finding a grain takes as long as making the type, so it is done once and kept. */
struct committed {
    struct entry entry;
    struct grain grain;
};
static struct handle_map grains;

void datatype_committed(word handle_address)
{
    word handle = handle_at(handle_address, 0);
    struct grain grain = grain_of(handle);
    struct committed *kept = grain.block_bytes ? allocate(sizeof *kept) : NULL;
    if (kept)
        *kept = (struct committed){{.handle = handle}, grain};
    free(kept ? map_put(&grains, &kept->entry) : map_take(&grains, handle));
}

void datatype_forget(word handle_address)
{
    if (handle_address)
        free(map_take(&grains, handle_at(handle_address, 0)));
    datatypes_generation++;
}

static struct grain kept_grain(word handle)
{
    struct shard *shard = map_lock(&grains, handle);
    const struct committed *kept = (struct committed *)*shard_find(shard, handle);
    struct grain grain = kept ? kept->grain : (struct grain){0};
    unlock(&shard->held);
    return grain;
}

static inline struct datatype *look_up(struct call *call, word handle)
{
    __auto_type cached = &call->thread->datatypes[cache_index(handle, CACHED_HANDLE_BITS)];
    uint64_t now = PEEK(datatypes_generation);
    if (unlikely(cached->handle != handle || cached->generation != now)) {
        cached->handle = handle;
        cached->generation = now;
        cached->value.size = 0;
        cached->value.grain = kept_grain(handle);
        if (cached->value.layout)
            cached->value.layout->count = 0;
        if (abi_is_datatype(handle))
            PMPI(Type_size_x, handle, &cached->value.size);
    }
    return &cached->value;
}

uint64_t datatype_bytes(struct call *call, word datatype, int64_t count)
{
    if (count <= 0)
        return 0;
    const struct datatype *type = look_up(call, handle_of(datatype));
    struct grain *finest = &call->thread->finest;
    if (unlikely(type->grain.block_bytes) &&
        (!finest->block_bytes || type->grain.block_bytes < finest->block_bytes))
        *finest = type->grain;
    int64_t bytes;
    return type->size > 0 && !__builtin_mul_overflow(type->size, count, &bytes) ? (uint64_t)bytes : 0;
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
