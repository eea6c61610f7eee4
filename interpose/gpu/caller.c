#include "gpu/caller.h"

#include "core/locks.h"
#include "gpu/journal.h"
#include "sites/modules.h"
#include "sites/python.h"

#include <stdio.h>
#include <string.h>
#include <unwind.h>

/* nvcc links the runtime into the program, so several frames are kept, and the reader picks by their lines.
 */
enum { DEEPEST = 24, KEPT_FRAMES = 6, CACHED_SITES = 256 };

struct frames {
    word addresses[DEEPEST], key;
    int count;
};

static struct {
    word key;
    uint32_t site;
} cache[CACHED_SITES];
static spinlock cache_lock;

static uint32_t cached(word key)
{
    spin_acquire(&cache_lock);
    size_t at = hash_word(key) % CACHED_SITES;
    uint32_t site = cache[at].key == key ? cache[at].site : 0;
    spin_release(&cache_lock);
    return site;
}

static uint32_t remember(word key, uint32_t site)
{
    spin_acquire(&cache_lock);
    size_t at = hash_word(key) % CACHED_SITES;
    cache[at].key = key;
    cache[at].site = site;
    spin_release(&cache_lock);
    return site;
}

static uint32_t python_site(void)
{
    word key = python_instruction();
    uint32_t site = key ? cached(key) : 0;
    struct python_place place;
    if (site || !python_locate(&place, true))
        return site;
    char text[sizeof place.file + sizeof place.function + 32];
    snprintf(text, sizeof text, "python" GPU_NEXT_FIELD "%s" GPU_NEXT_FIELD "%d" GPU_NEXT_FIELD "%s",
             place.file, place.line, place.function);
    return remember(key, journal_text(text));
}

static _Unwind_Reason_Code visit(struct _Unwind_Context *context, void *argument)
{
    struct frames *frames = argument;
    word address = frames->addresses[frames->count++] = _Unwind_GetIP(context);
    frames->key = (frames->key + address) * 0x9e3779b97f4a7c15u;
    return frames->count == DEEPEST ? _URC_END_OF_STACK : _URC_NO_REASON;
}

static bool is_the_programs(const struct module *module)
{
    static const char *const others[] = {"/liboverlaptrace", "/libcupti", "/libcuda.", "/libcudart"};
    for (size_t i = 0; i < LENGTH(others); i++)
        if (strstr(module->path, others[i]))
            return false;
    return module->owner == OWNER_PROGRAM && *module->path;
}

static uint32_t native_site(void)
{
    struct frames frames = {0};
    _Unwind_Backtrace(visit, &frames);
    uint32_t site = cached(frames.key);
    if (site)
        return site;
    char text[KEPT_FRAMES * (sizeof(struct module) + 32)] = "";
    size_t length = 0;
    for (int i = 0, kept = 0; i < frames.count && kept < KEPT_FRAMES; i++) {
        struct module module = module_at((const void *)frames.addresses[i]);
        if (is_the_programs(&module))
            length +=
                (size_t)snprintf(text + length, sizeof text - length,
                                 "%snative" GPU_NEXT_FIELD "%s" GPU_NEXT_FIELD "%lu" GPU_NEXT_FIELD "%s",
                                 kept++ ? GPU_NEXT_FRAME : "", module.path,
                                 (unsigned long)(frames.addresses[i] - module.base), module.build_id);
    }
    return remember(frames.key, journal_text(text));
}

uint32_t caller_site(void)
{
    uint32_t site = python_site();
    return site ? site : native_site();
}
