#include "trace/table.h"

#include "trace/stop.h"

#include <stdlib.h>

enum { FIRST_CAPACITY = 256 };

static bool grow(struct table *table)
{
    uint32_t capacity = table->entries ? (table->mask + 1) * 2 : FIRST_CAPACITY;
    struct table larger = {allocate(capacity * sizeof *table->entries), capacity - 1, table->used};
    if (!larger.entries)
        return false;
    for (uint32_t i = 0; table->entries && i <= table->mask; i++)
        if (table->entries[i].first)
            *table_probe(&larger, table->entries[i].first, table->entries[i].second) = table->entries[i];
    free(table->entries);
    *table = larger;
    return true;
}

void table_put(struct table *table, word first, word second, word value)
{
    if (table->used >= table->mask / 2 && !grow(table))
        return;
    struct table_entry *entry = table_probe(table, first, second);
    table->used += !entry->first;
    *entry = (struct table_entry){first, second, value};
}

void table_clear(struct table *table)
{
    free(table->entries);
    *table = (struct table){0};
}
