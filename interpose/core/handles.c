#include "core/handles.h"

#include <stdlib.h>

void shard_grow(struct shard *shard)
{
    uint32_t mask = shard->mask << 2 | 15;
    struct entry **buckets = calloc((size_t)mask + 1, sizeof *buckets);
    if (!buckets)
        return; /* the chains grow longer, and still work */
    struct entry **old = shard->buckets ? shard->buckets : &shard->only_bucket;
    for (uint32_t bucket = 0; bucket <= shard->mask; bucket++)
        for (struct entry *entry = old[bucket], *next; entry; entry = next) {
            struct entry **head = &buckets[hash_word(entry->handle) / SHARDS & mask];
            next = entry->next;
            entry->next = *head;
            *head = entry;
        }
    free(shard->buckets);
    shard->buckets = buckets;
    shard->mask = mask;
}

static struct entry *replace(struct handle_map *map, word handle, struct entry *entry)
{
    struct shard *shard = map_lock(map, handle);
    struct entry **link = shard_find(shard, handle), *old = *link;
    if (old)
        shard_unlink(shard, link);
    if (entry)
        shard_insert(shard, shard_find(shard, handle), entry);
    unlock(&shard->held);
    return old;
}

struct entry *map_put(struct handle_map *map, struct entry *entry)
{
    return replace(map, entry->handle, entry);
}

struct entry *map_take(struct handle_map *map, word handle) { return replace(map, handle, NULL); }
