/* A hash table from a pair of words to a word, for one thread. The first of a pair is never 0, and nor is a
 * value. */
#pragma once

#include "core/base.h"

struct table {
    struct table_entry {
        word first, second, value;
    } *entries;
    uint32_t mask, used;
};

INLINE word mixed(word hash, word more)
{
    unsigned __int128 product = (unsigned __int128)(hash ^ more) * 0x9e3779b97f4a7c15u;
    return (word)product ^ (word)(product >> 64);
}

INLINE struct table_entry *table_probe(const struct table *table, word first, word second)
{
    for (word at = mixed(first * 0xff51afd7ed558ccdu, second);; at++) {
        struct table_entry *entry = &table->entries[at & table->mask];
        if (!entry->first || (entry->first == first && entry->second == second))
            return entry;
    }
}

/* 0 if absent. */
INLINE word table_get(const struct table *table, word first, word second)
{
    return table->entries ? table_probe(table, first, second)->value : 0;
}

/* Does nothing if memory runs out. */
void table_put(struct table *table, word first, word second, word value);
void table_clear(struct table *table);
