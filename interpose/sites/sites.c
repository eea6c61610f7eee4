#include "sites/sites.h"

#include "core/clock.h"
#include "sites/julia.h"
#include "sites/numbering.h"
#include "sites/python.h"

#include <stdlib.h>
#include <string.h>

/* A program whose stacks never repeat would unwind at every call. So a thread may unwind this many frames,
 * about 0.2 s of work, and earns one more in each FRAME_EARNED_NS, about 0.5% of its time. While it has none
 * left, a new stack is cut to its innermost frame. */
enum { FRAMES_ALLOWED = 500000, FRAME_EARNED_NS = 80000, COST_OF_A_PYTHON_FRAME = 3 };
/* Beyond either, all trails are forgotten. Their sites keep their numbers. */
enum { MOST_TRAIL_BYTES = 16 << 20, MOST_KNOWN = 120000 };
/* Bindings add frames that are unwound but not kept. */
enum { MOST_WORDS = WORDS_OF_A_FRAME * (DEEPEST_STACK + 16) };

struct sites {
    struct numbering numbering;
    /* What holds only until a library is unloaded:
     *   return address, 0                          -> its owner + 1
     *   return address, n from 1                   -> the nth frame that is shown for it
     *   return address and function, stack pointer -> the first trail seen from there
     *   a word of a trail, the value found instead -> the trail that parts from it there
     *   a trail, the key of interpreted frames     -> their site */
    struct table known;
    struct trail *newest;
    size_t trail_bytes;
    int64_t frames_allowed;
    uint64_t allowed_at_tick;
    /* The stack being learnt. It is kept here because a fiber's own stack may be small. */
    struct draft {
        struct frames frames;
        struct stack_word words[MOST_WORDS];
        unsigned word_count, most_frames;
        /* The same counts, without the frames of libc that started the thread. */
        unsigned frames_kept, words_kept;
        enum interpreter interpreter; /* in which it ends */
        bool has_julia;
        const void *julia_statement;
    } draft;
};

static void forget_trails(struct thread *thread)
{
    struct sites *sites = thread->sites;
    for (struct trail *older; sites->newest; sites->newest = older) {
        older = sites->newest->older;
        free(sites->newest);
    }
    sites->trail_bytes = 0;
    table_clear(&sites->known);
    memset(thread->recent_sites, 0, sizeof thread->recent_sites);
}

void sites_free(struct thread *thread)
{
    if (!thread->sites)
        return;
    forget_trails(thread);
    numbering_free(&thread->sites->numbering);
    free(thread->sites);
}

static uint16_t site_of_frames(struct thread *thread, enum function function, const word *frames,
                               unsigned count)
{
    return number_site(&thread->sites->numbering, &thread->log, function, frames, count);
}

uint16_t site_without_place(struct thread *thread, enum function function)
{
    return thread->sites ? site_of_frames(thread, function, NULL, 0) : 0;
}

static bool may_unwind(struct sites *sites, uint64_t now)
{
    uint64_t each = clock_ticks_in(FRAME_EARNED_NS);
    uint64_t earned = now > sites->allowed_at_tick ? (now - sites->allowed_at_tick) / each : 0;
    sites->allowed_at_tick += earned * each;
    sites->frames_allowed += (int64_t)earned;
    if (sites->frames_allowed > FRAMES_ALLOWED)
        sites->frames_allowed = FRAMES_ALLOWED;
    return sites->frames_allowed > 0;
}

/* MPI's local calls are many, and where they come from matters little. */
static unsigned frames_wanted(enum function function)
{
    return function < FUNCTION_COUNT && function_roles[function] == ROLE_LOCAL ? 1 : DEEPEST_STACK;
}

static bool add_python_frame(const struct python_frame *found, void *argument)
{
    struct thread *thread = argument;
    struct sites *sites = thread->sites;
    struct frames *frames = &sites->draft.frames;
    sites->frames_allowed -= COST_OF_A_PYTHON_FRAME;
    word frame =
        number_frame(&sites->numbering, &thread->log, true, found->file, found->function, (word)found->line);
    if (frame)
        frames->of[frames->count++] = frame;
    return frame && frames->count < sites->draft.most_frames;
}

APART uint16_t learn_python(struct thread *thread, enum function function, const struct trail *trail)
{
    struct sites *sites = thread->sites;
    struct draft *draft = &sites->draft;
    uint64_t start = clock_ticks();
    bool whole = may_unwind(sites, start) && sites->known.used < MOST_KNOWN;
    if (!whole && trail->frame_count)
        return site_of_frames(thread, function, trail->frames, 1);
    unsigned depth = whole ? DEEPEST_STACK : 1;
    bool readable = python_is_readable();
    word key = python_key(depth).key;
    uint16_t site = key ? (uint16_t)table_get(&sites->known, (word)trail, key) : 0;
    if (site)
        return site;
    draft->frames.count = trail->frame_count;
    memcpy(draft->frames.of, trail->frames, trail->frame_count * sizeof(word));
    draft->most_frames = readable ? frames_wanted(function) : trail->frame_count + 1u;
    python_visit(readable ? depth : DEEPEST_STACK, add_python_frame, thread);
    site = site_of_frames(thread, function, draft->frames.of, draft->frames.count);
    if (sites->known.used >= MOST_KNOWN)
        thread->unloads--; /* the next call forgets all trails; this one still holds one */
    else if (key)
        table_put(&sites->known, (word)trail, key, site);
    overhead_charge_learning(start);
    return site;
}

static struct site site_in_python(struct thread *thread, enum function function, const struct trail *trail)
{
    bool innermost = !trail->frame_count;
    if (innermost && is_routine_of_mpi4py(function))
        return (struct site){0, true};
    struct python_key running = python_key(DEEPEST_STACK);
    tally_add(&thread->tally, CHARGE_PYTHON_SITE, 1);
    tally_add(&thread->tally, CHARGE_PYTHON_FRAME, running.frames);
    uint16_t site = running.key ? (uint16_t)table_get(&thread->sites->known, (word)trail, running.key) : 0;
    return (struct site){likely(site) ? site : learn_python(thread, function, trail), innermost};
}

static void add_frame(struct draft *draft, word frame)
{
    if (frame && draft->frames.count < draft->most_frames)
        draft->frames.of[draft->frames.count++] = frame;
}

static word number_julia_frame(struct thread *thread, const struct julia_frame *found)
{
    return number_frame(&thread->sites->numbering, &thread->log, true, found->file, found->function,
                        (word)found->line);
}

static void add_julia_frame(const struct julia_frame *found, void *argument)
{
    struct thread *thread = argument;
    add_frame(&thread->sites->draft, number_julia_frame(thread, found));
}

APART uint16_t site_in_julia(struct thread *thread, enum function function, const struct trail *trail)
{
    struct sites *sites = thread->sites;
    const void *statement = julia_statement();
    word key = julia_statement_key(statement);
    tally_add(&thread->tally, CHARGE_TRAIL, 1);
    uint16_t site = (uint16_t)table_get(&sites->known, (word)trail, key);
    if (likely(site))
        return site;
    struct draft *draft = &sites->draft;
    uint64_t start = clock_ticks();
    draft->frames.count = trail->frame_count;
    memcpy(draft->frames.of, trail->frames, trail->frame_count * sizeof(word));
    draft->most_frames = frames_wanted(function);
    julia_statement_frames(statement, add_julia_frame, thread);
    site = site_of_frames(thread, function, draft->frames.of, draft->frames.count);
    table_put(&sites->known, (word)trail, key, site);
    overhead_charge_learning(start);
    return site;
}

struct site site_in_interpreter(struct thread *thread, enum function function, const struct trail *trail)
{
    return likely(trail->interpreter == INTERPRETER_PYTHON)
               ? site_in_python(thread, function, trail)
               : (struct site){site_in_julia(thread, function, trail), false};
}

/* A return address whose frames are being learnt. */
struct new_address {
    struct thread *thread;
    word address, frame_count;
};

static void note_frame(struct new_address *learnt, word frame)
{
    if (frame)
        table_put(&learnt->thread->sites->known, learnt->address, ++learnt->frame_count, frame);
}

static void note_julia_frame(const struct julia_frame *found, void *argument)
{
    struct new_address *learnt = argument;
    note_frame(learnt, number_julia_frame(learnt->thread, found));
}

static enum owner learn_address(struct thread *thread, const void *address)
{
    struct sites *sites = thread->sites;
    struct new_address learnt = {thread, (word)address, 0};
    /* A call may be the last instruction of its module. */
    struct module module = module_at((const char *)address - 1);
    enum owner owner = module.owner;
    /* A system image may have any name. */
    if ((owner == OWNER_PROGRAM || owner == OWNER_JULIA) &&
        julia_frames_at(address, note_julia_frame, &learnt))
        owner = OWNER_JULIA;
    else if (module.is_code && (owner == OWNER_PROGRAM || owner == OWNER_LIBC || owner == OWNER_RECORDER))
        note_frame(&learnt, number_frame(&sites->numbering, &thread->log, false, module.path, module.build_id,
                                         (word)address - module.base));
    table_put(&sites->known, (word)address, 0, (word)owner + 1);
    return owner;
}

/* Adds the frames at a return address to the draft: none for code that is not shown, or that lies in no file.
 */
static enum owner identify(struct thread *thread, const void *address)
{
    struct sites *sites = thread->sites;
    word known = table_get(&sites->known, (word)address, 0);
    enum owner owner = known ? (enum owner)(known - 1) : learn_address(thread, address);
    /* Julia's own frames may lie on both sides of those that start its threads. */
    if (owner == OWNER_LIBC && sites->draft.has_julia)
        return owner;
    word frame, count = 0;
    do
        add_frame(&sites->draft, frame = table_get(&sites->known, (word)address, ++count));
    while (frame && owner == OWNER_JULIA);
    return owner;
}

static bool add_native_frame(const struct native_frame *found, void *argument)
{
    struct thread *thread = argument;
    struct draft *draft = &thread->sites->draft;
    /* The last of a frame's words holds its return address. */
    if (draft->julia_statement && found->word_count &&
        (word)found->words[found->word_count - 1].at > (word)draft->julia_statement) {
        draft->interpreter = INTERPRETER_JULIA;
        return false;
    }
    enum owner owner = identify(thread, found->address);
    thread->sites->frames_allowed -= found->word_count > 0;
    for (int i = 0; i < found->word_count; i++)
        draft->words[draft->word_count++] = found->words[i];
    if (owner == OWNER_JULIA && !draft->has_julia) {
        draft->has_julia = true;
        draft->julia_statement = julia_statement();
    }
    if (owner != OWNER_LIBC || draft->frames.count == 1) {
        draft->frames_kept = draft->frames.count;
        draft->words_kept = draft->word_count;
    }
    if (draft->frames.count == draft->most_frames || owner == OWNER_RECORDER)
        return false;
    /* Numba and its like compile code that cannot be unwound, but the Python that called it is known. */
    if (owner == OWNER_PYTHON || (found->opaque && owner == OWNER_PROGRAM && python_is_loaded()))
        draft->interpreter = INTERPRETER_PYTHON;
    return !draft->interpreter && draft->word_count + WORDS_OF_A_FRAME <= MOST_WORDS;
}

static void draft_stack(struct thread *thread, struct caller caller, unsigned most_frames)
{
    struct draft *draft = &thread->sites->draft;
    draft->frames.count = draft->word_count = draft->frames_kept = draft->words_kept = 0;
    draft->most_frames = most_frames;
    draft->interpreter = INTERPRETER_NONE;
    draft->has_julia = false;
    draft->julia_statement = NULL;
    /* The first frame needs no unwinder, and may be the last. */
    if (add_native_frame(&(struct native_frame){.address = caller.address}, thread)) {
        draft->frames.count = 0;
        unwind_from(caller, add_native_frame, thread);
    }
}

static struct trail *keep_draft(struct thread *thread, enum function function)
{
    struct sites *sites = thread->sites;
    const struct draft *draft = &sites->draft;
    size_t word_bytes = draft->words_kept * sizeof *draft->words,
           frame_bytes = draft->frames_kept * sizeof(word);
    struct trail *trail = allocate(sizeof *trail + word_bytes + frame_bytes);
    if (!trail)
        return NULL;
    trail->older = sites->newest;
    trail->word_count = (uint16_t)draft->words_kept;
    trail->frame_count = (uint16_t)draft->frames_kept;
    memcpy(trail->words, draft->words, word_bytes);
    trail->frames = memcpy((char *)trail->words + word_bytes, draft->frames.of, frame_bytes);
    trail->interpreter = (uint8_t)draft->interpreter;
    trail->site =
        draft->interpreter ? 0 : site_of_frames(thread, function, trail->frames, trail->frame_count);
    sites->trail_bytes += sizeof *trail + word_bytes + frame_bytes;
    return sites->newest = trail;
}

/* Where the search for a trail ended: the key under which a new one belongs. */
struct fork {
    word first, second;
    const struct trail *trail; /* the last that was tried, or NULL */
    unsigned agreed;           /* how many of its words had not changed */
};

static const struct trail *follow(struct thread *thread, struct fork *fork)
{
    for (const struct trail *trail;
         (trail = (const struct trail *)table_get(&thread->sites->known, fork->first, fork->second));) {
        tally_add(&thread->tally, CHARGE_TRAIL, 1);
        unsigned changed = first_changed(trail->words, fork->agreed, trail->word_count);
        if (changed >= trail->word_count)
            return trail;
        *fork = (struct fork){(word)&trail->words[changed], *trail->words[changed].at, trail, changed};
    }
    return NULL;
}

/* A search does not compare again the words that a trail shares with the one that it parts from. */
static bool parts_at(const struct fork *fork, const struct trail *trail)
{
    unsigned shared = fork->agreed < trail->word_count ? fork->agreed : trail->word_count;
    return !fork->trail || !memcmp(fork->trail->words, trail->words, shared * sizeof *trail->words);
}

struct site site_search(struct thread *thread, enum function function, struct caller caller)
{
    if (unlikely(!thread->sites) && !(thread->sites = allocate(sizeof *thread->sites)))
        return (struct site){0};
    struct sites *sites = thread->sites;
    if (unlikely(!sites->allowed_at_tick)) {
        sites->allowed_at_tick = clock_ticks();
        sites->frames_allowed = FRAMES_ALLOWED;
    }
    unsigned unloads = PEEK(modules_unloaded);
    if (unlikely(thread->unloads != unloads || sites->trail_bytes > MOST_TRAIL_BYTES ||
                 sites->known.used >= MOST_KNOWN)) {
        forget_trails(thread);
        thread->unloads = unloads;
    }
    struct fork fork = {.first = (word)caller.address | (word)function << 52, .second = (word)caller.stack};
    const struct trail *trail = follow(thread, &fork);
    if (unlikely(!trail)) {
        uint64_t start = clock_ticks();
        bool whole = frames_wanted(function) == 1 || may_unwind(sites, start);
        draft_stack(thread, caller, whole ? frames_wanted(function) : 1);
        /* A trail that was cut short would hide the whole stack from later calls. */
        if (!whole && !sites->draft.interpreter) {
            uint16_t site =
                site_of_frames(thread, function, sites->draft.frames.of, sites->draft.frames_kept);
            overhead_charge_learning(start);
            return (struct site){site, false};
        }
        if (!(trail = keep_draft(thread, function)))
            return (struct site){0};
        if (parts_at(&fork, trail))
            table_put(&sites->known, fork.first, fork.second, (word)trail);
        overhead_charge_learning(start);
    }
    tally_add(&thread->tally, CHARGE_STACK_WORD, trail->word_count);
    *site_recent(thread, function, caller) = (struct recent_site){
        caller.address, caller.stack, trail, (uint16_t)function, trail->site, trail->word_count};
    return trail->site ? (struct site){trail->site, false} : site_in_interpreter(thread, function, trail);
}

static bool find_first_outside_mpi(const struct native_frame *frame, void *owner)
{
    return (*(enum owner *)owner = module_at(frame->address).owner) == OWNER_MPI;
}

bool site_is_mpi_thread(struct caller caller)
{
    static _Thread_local bool known_to_be;
    enum owner owner;
    if (known_to_be || module_at(caller.address).owner != OWNER_MPI)
        return known_to_be;
    unwind_from(caller, find_first_outside_mpi, &owner);
    return known_to_be = owner == OWNER_LIBC;
}
