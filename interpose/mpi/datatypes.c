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

/* False, with `grain` unchanged, for a type that was never committed. */
static bool find_grain(word handle, struct grain *grain)
{
    struct shard *shard = map_lock(&grains, handle);
    const struct committed *kept = (struct committed *)*shard_find(shard, handle);
    if (kept)
        *grain = kept->grain;
    unlock(&shard->held);
    return kept;
}

static void keep_grain(word handle, struct grain grain)
{
    struct committed *kept = allocate(sizeof *kept);
    if (kept) {
        *kept = (struct committed){{.handle = handle}, grain};
        free(map_put(&grains, &kept->entry));
    }
}

void datatype_committed(word handle_address)
{
    word handle = handle_at(handle_address, 0);
    if (!find_grain(handle, &(struct grain){0}))
        keep_grain(handle, grain_of(handle));
}

void datatype_copied(word original, word copy_address)
{
    struct grain grain;
    if (find_grain(handle_of(original), &grain))
        keep_grain(handle_at(copy_address, 0), grain);
}

void datatype_forget(word handle_address)
{
    if (handle_address)
        free(map_take(&grains, handle_at(handle_address, 0)));
    datatypes_generation++;
}

static inline struct datatype *look_up(struct call *call, word handle)
{
    __auto_type cached = &call->thread->datatypes[cache_index(handle, CACHED_HANDLE_BITS)];
    uint64_t now = PEEK(datatypes_generation);
    if (unlikely(cached->handle != handle || cached->generation != now)) {
        cached->handle = handle;
        cached->generation = now;
        cached->value.size = 0;
        cached->value.grain = (struct grain){0};
        find_grain(handle, &cached->value.grain);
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
