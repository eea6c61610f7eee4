#include "sites/sites.h"

#include "core/clock.h"
#include "sites/modules.h"
#include "sites/python.h"
#include "sites/unwind.h"

#include <stdio.h>
#include <stdlib.h>

/* Site numbers have 16 bits. The last few are kept for sites without a place. */
enum { LAST_PLACED_SITE = UINT16_MAX - FUNCTION_COUNT - 1, FIRST_CAPACITY = 256 };

/* A native frame, keyed by its return address, or a Python one, keyed by its instruction. */
struct frame_entry {
    word key;
    uint16_t function, id;
    uint8_t owner;
    /* Of a frame in a binding: its size and where its own return address lies; 0 while unknown. */
    uint16_t frame_bytes, return_offset;
};

struct site_table {
    uint32_t mask, used;
    uint16_t last_id, unplaced[FUNCTION_COUNT];
    struct frame_entry entries[];
};

static inline struct frame_entry *probe(struct site_table *table, word key, enum function function)
{
    for (uint64_t at = hash_word(key + function);; at++) {
        struct frame_entry *entry = &table->entries[at & table->mask];
        if (!entry->key || (entry->key == key && entry->function == function))
            return entry;
    }
}

APART bool make_room(struct thread *thread)
{
    struct site_table *old = thread->sites;
    if (old && old->used < old->mask / 2)
        return true;
    uint32_t capacity = old ? (old->mask + 1) * 2 : FIRST_CAPACITY;
    struct site_table *table = allocate(sizeof *table + capacity * sizeof *table->entries);
    if (!table)
        return false;
    if (old)
        *table = *old;
    table->mask = capacity - 1;
    for (uint32_t i = 0; old && i <= old->mask; i++)
        if (old->entries[i].key)
            *probe(table, old->entries[i].key, old->entries[i].function) = old->entries[i];
    free(old);
    thread->sites = table;
    return true;
}

static void remember(struct thread *thread, struct frame_entry entry)
{
    if (!make_room(thread))
        return;
    struct frame_entry *target = probe(thread->sites, entry.key, entry.function);
    thread->sites->used += !target->key;
    *target = entry;
}

/* The body is NUL-separated: role, MPI function, "native" or "python", path, offset or line, and the
 * module's build identifier or the Python function. */
static uint16_t define(struct thread *thread, enum function function, const char *language, const char *path,
                       uint64_t position, const char *more)
{
    char *body;
    int length =
        asprintf(&body, "%d%c%s%c%s%c%s%c%lu%c%s", function_roles[function], 0, function_names[function], 0,
                 language, 0, path, 0, (unsigned long)position, 0, more);
    if (length < 0)
        return 0;
    log_define(&thread->log, DEFINE_SITE, ++thread->sites->last_id, body, (size_t)length);
    free(body);
    return thread->sites->last_id;
}

uint16_t site_without_place(struct thread *thread, enum function function)
{
    if (!thread->sites)
        return 0;
    if (!thread->sites->unplaced[function])
        thread->sites->unplaced[function] = define(thread, function, "native", "", 0, "");
    return thread->sites->unplaced[function];
}

APART struct site learn_python(struct thread *thread, enum function function, word key)
{
    /* Climbing out of mpi4py's Python code takes the GIL at every call. It makes local calls by the million,
     * and their place matters little. */
    bool climbs = function_roles[function] != ROLE_LOCAL;
    struct python_place place;
    if (thread->sites->last_id >= LAST_PLACED_SITE || !python_locate(&place, climbs))
        return (struct site){site_without_place(thread, function), true};
    const struct frame_entry *entry = probe(thread->sites, place.key, function);
    uint16_t id = entry->key
                      ? entry->id
                      : define(thread, function, "python", place.file, (uint64_t)place.line, place.function);
    remember(thread, (struct frame_entry){.key = place.key, .function = function, .id = id});
    if (key && place.innermost)
        remember(thread, (struct frame_entry){.key = key, .function = function, .id = id});
    return (struct site){id, true};
}

APART struct site search_python(struct thread *thread, enum function function, word key)
{
    const struct frame_entry *entry = key ? probe(thread->sites, key, function) : NULL;
    if (entry && entry->key) {
        *site_recent(thread, key, function) = (struct recent_site){key, entry->function, entry->id, false};
        return (struct site){entry->id, true};
    }
    uint64_t start = clock_ticks();
    struct site site = learn_python(thread, function, key);
    overhead_charge(start, clock_ticks());
    return site;
}

struct site site_in_python(struct thread *thread, enum function function)
{
    tally_add(&thread->tally, CHARGE_PYTHON_SITE, 1);
    word key = python_instruction();
    const struct recent_site *recent = site_recent(thread, key, function);
    if (likely(key && recent->key == key && recent->function == function))
        return (struct site){recent->id, true};
    return search_python(thread, function, key);
}

/* Unwinds the stack, and notes the shape of each binding's frame so that the next call need not. */
APART struct frame_entry learn(struct thread *thread, enum function function, struct caller caller)
{
    struct stack stack;
    struct module module = module_at(caller.address);
    struct frame_entry entry = {.key = (word)caller.address, .function = function, .owner = module.owner};
    if (module.owner == OWNER_MPI) {
        unwind_from(caller, &stack);
        for (int depth = 0; depth + 1 < stack.depth && module.owner == OWNER_MPI; depth++) {
            unwind_measure(&stack, depth, &entry.frame_bytes, &entry.return_offset);
            remember(thread, entry);
            module = module_at(stack.frames[depth + 1].address);
            entry = (struct frame_entry){
                .key = (word)stack.frames[depth + 1].address, .function = function, .owner = module.owner};
        }
    }
    const struct frame_entry *known = probe(thread->sites, entry.key, function);
    if (known->key && known->id)
        return *known;
    if (module.owner != OWNER_MPI4PY)
        entry.id =
            thread->sites->last_id < LAST_PLACED_SITE
                ? define(thread, function, "native", module.path, entry.key - module.base, module.build_id)
                : site_without_place(thread, function);
    remember(thread, entry);
    return entry;
}

__attribute__((no_sanitize("address", "thread"))) static inline word stack_word(const char *at)
{
    return *(const word *)at;
}

struct site site_search(struct thread *thread, enum function function, struct caller caller)
{
    if (unlikely(!thread->sites) && !make_room(thread))
        return (struct site){0};
    const struct frame_entry *entry = probe(thread->sites, (word)caller.address, function);
    for (const char *stack = caller.stack; unlikely(entry->frame_bytes);) {
        word outer = stack_word(stack + entry->return_offset);
        stack += entry->frame_bytes;
        entry = probe(thread->sites, outer, function);
    }
    struct frame_entry learnt;
    if (unlikely(!entry->key || (entry->owner == OWNER_MPI && !entry->id))) {
        uint64_t start = clock_ticks();
        learnt = learn(thread, function, caller);
        overhead_charge(start, clock_ticks());
        entry = &learnt;
    }
    bool in_mpi4py = entry->owner == OWNER_MPI4PY;
    if (entry->key == (word)caller.address && entry->owner != OWNER_MPI)
        *site_recent(thread, entry->key, function) =
            (struct recent_site){entry->key, entry->function, entry->id, in_mpi4py};
    return in_mpi4py ? site_past_mpi4py(thread, function) : (struct site){entry->id, false};
}

bool site_is_mpi_thread(struct caller caller)
{
    static _Thread_local bool known_to_be;
    if (known_to_be || module_at(caller.address).owner != OWNER_MPI)
        return known_to_be;
    struct stack stack;
    unwind_from(caller, &stack);
    for (int depth = 0; depth < stack.depth; depth++) {
        enum owner owner = module_at(stack.frames[depth].address).owner;
        if (owner != OWNER_MPI)
            return known_to_be = owner == OWNER_LIBC;
    }
    return false;
}
