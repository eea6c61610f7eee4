/* A map from MPI handles to entries that their owner allocates. Each shard has its own lock, so threads
 * that use different handles seldom meet. */
#pragma once

#include "core/locks.h"

/* The first member of whatever is stored. */
struct entry {
    word handle;
    struct entry *next;
};

struct shard {
    _Alignas(64) spinlock held;
    uint32_t count, mask;
    struct entry **buckets;
    struct entry *only_bucket;
};

enum { SHARDS = 16 };
struct handle_map {
    struct shard shards[SHARDS];
};

INLINE struct shard *map_lock(struct handle_map *map, word handle)
{
    struct shard *shard = &map->shards[hash_word(handle) % SHARDS];
    lock(&shard->held);
    return shard;
}

/* The link that points to the handle's entry, or to NULL where there is none. */
INLINE struct entry **shard_find(struct shard *shard, word handle)
{
    struct entry **link = likely(shard->buckets) ? &shard->buckets[hash_word(handle) / SHARDS & shard->mask]
                                                 : &shard->only_bucket;
    while (*link && unlikely((*link)->handle != handle))
        link = &(*link)->next;
    return link;
}

void shard_grow(struct shard *shard);

/* `link` is what shard_find gave for a handle with no entry. */
INLINE void shard_insert(struct shard *shard, struct entry **link, struct entry *entry)
{
    entry->next = NULL;
    *link = entry;
    if (unlikely(++shard->count > shard->mask))
        shard_grow(shard);
}

INLINE void shard_unlink(struct shard *shard, struct entry **link)
{
    *link = (*link)->next;
    shard->count--;
}

/* These take the lock themselves. Each returns the entry that it took out, or NULL. */
struct entry *map_put(struct handle_map *map, struct entry *entry);
struct entry *map_take(struct handle_map *map, word handle);
