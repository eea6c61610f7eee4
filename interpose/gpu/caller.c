#include "gpu/caller.h"

#include "core/locks.h"
#include "gpu/journal.h"
#include "sites/julia.h"
#include "sites/modules.h"
#include "sites/python.h"
#include "sites/unwind.h"

#include <stdio.h>
#include <string.h>

/* nvcc links the runtime into the program, so several frames are kept, and the reader picks by their lines.
 */
enum { DEEPEST = 24, KEPT_FRAMES = 6, CACHED_SITES = 256 };
/* Enough to get past the import system. */
enum { PYTHON_DEPTH = 8 };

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

static void note_python_frame(const struct python_frame *frame, void *site)
{
    char text[1400];
    snprintf(text, sizeof text, "python" GPU_NEXT_FIELD "%.1023s" GPU_NEXT_FIELD "%d" GPU_NEXT_FIELD "%.255s",
             frame->file, frame->line, frame->function);
    *(uint32_t *)site = journal_text(text);
}

static bool visit(const struct native_frame *frame, void *argument)
{
    struct frames *frames = argument;
    word address = frames->addresses[frames->count++] = (word)frame->address;
    frames->key = (frames->key + address) * 0x9e3779b97f4a7c15u;
    return frames->count < DEEPEST;
}

static bool is_the_programs(const struct module *module)
{
    static const char *const others[] = {
        "/libcupti",  "/libcuda.",       "/libcudart",    /* CUDA */
        "/libOpenCL",                                     /* OpenCL */
        "/libze_",    "/libpti",                          /* Level Zero */
        "/libur_",    "/libsycl",        "/libomptarget", /* what runs on it */
        "/libamdhip", "/librocprofiler",                  /* HIP */
    };
    for (size_t i = 0; i < LENGTH(others); i++)
        if (strstr(module->path, others[i]))
            return false;
    return module->owner == OWNER_PROGRAM && *module->path;
}

/* A frame that does not fit is left out. */
struct listing {
    char text[KEPT_FRAMES * (sizeof(struct module) + 32)];
    size_t length;
};

static void list_frame(struct listing *listing, const char *kind, const char *path, word position,
                       const char *more)
{
    char *end = listing->text + listing->length;
    size_t room = sizeof listing->text - listing->length;
    size_t length =
        (size_t)snprintf(end, room, "%s%s" GPU_NEXT_FIELD "%s" GPU_NEXT_FIELD "%lu" GPU_NEXT_FIELD "%s",
                         listing->length ? GPU_NEXT_FRAME : "", kind, path, (unsigned long)position, more);
    listing->length += length < room ? length : 0;
    listing->text[listing->length] = 0;
}

static void list_julia_frame(const struct julia_frame *frame, void *listing)
{
    list_frame(listing, "python", frame->file, (word)frame->line, frame->function);
}

static uint32_t native_site(void)
{
    struct frames frames = {0};
    const void *statement = julia_is_readable() ? julia_statement() : NULL;
    if (statement)
        frames.key = julia_statement_key(statement);
    unwind_from((struct caller){__builtin_return_address(0), __builtin_dwarf_cfa()}, visit, &frames);
    uint32_t site = cached(frames.key);
    if (site)
        return site;
    struct listing listing = {0};
    /* Julia's frames do not count, since its GPU packages put many before the user's. */
    for (int i = 0, kept = 0; i < frames.count && kept < KEPT_FRAMES; i++) {
        const void *address = (const void *)frames.addresses[i];
        if (julia_frames_at(address, list_julia_frame, &listing))
            continue;
        struct module module = module_at(address);
        if (is_the_programs(&module)) {
            list_frame(&listing, "native", module.path, (word)address - module.base, module.build_id);
            kept++;
        }
    }
    julia_statement_frames(statement, list_julia_frame, &listing);
    return remember(frames.key, journal_text(listing.text));
}

uint32_t caller_site(void)
{
    /* The caller may hold a lock that the thread with the GIL wants. */
    uint32_t site = 0;
    return python_peek(PYTHON_DEPTH, note_python_frame, &site) ? site : native_site();
}
