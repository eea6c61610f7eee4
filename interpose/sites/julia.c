#include "sites/julia.h"

#include "trace/table.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* The versions of Julia 1 whose internals were checked. The structures below are theirs. */
static const int checked_minors[] = {9, 10, 12};
enum { FIRST_MINOR_WITH_DEBUG_INFO = 12 };

struct code_frame { /* jl_frame_t */
    char *function, *file;
    int line;
    void *method;
    int from_c, inlined;
};

struct gc_frame { /* jl_gcframe_t */
    word roots;
    const struct gc_frame *outer;
};
enum { GC_FRAME_KIND = 3, GC_FRAME_OF_INTERPRETER = 2 };

struct backtrace_entry { /* of an interpreted frame */
    word mark, descriptor;
    const void *code, *module;
};
enum { WORDS_OF_A_TOP_LEVEL_ENTRY = 4, DESCRIPTOR_STATEMENT_SHIFT = 10 };

struct symbol { /* jl_sym_t. It is never freed. */
    word tree[3];
    char name[];
};

/* Before 1.12, a jl_code_info_t has an index into a table of lines for each statement. Both count from 1. */
struct array {
    const void *data;
    size_t length;
};

struct tabled_line {
    const void *module, *method;
    const struct symbol *file;
    int32_t line, inlined_at;
};

struct tabled_code {
    const struct array *statements, *indices, *unused[3], *lines;
};

/* Since then it has a tree. */
struct debug_info {
    const void *definition;
    const struct debug_info *lines;
    const struct {
        size_t length;
        const struct debug_info *of[];
    } *edges;
    const void *locations;
};

struct code_with_debug_info {
    const void *statements;
    const struct debug_info *debug_info;
};

struct code_location { /* jl_codeloc_t */
    int32_t line, edge, statement_in_edge;
};

static struct {
    int (*jl_ver_major)(void), (*jl_ver_minor)(void), (*jl_is_initialized)(void);
    int (*jl_getFunctionInfo)(struct code_frame **, word address, int skip_c, int no_inlined);
    const struct gc_frame **(*jl_get_pgcstack)(void);
    size_t (*jl_capture_interp_frame)(struct backtrace_entry *, const void *state, size_t words);
    const void *const *jl_nothing;
    /* These two are from 1.12. */
    struct code_location (*jl_uncompress1_codeloc)(const void *locations, size_t statement);
    const char *(*jl_debuginfo_file)(const struct debug_info *);
    const void *(*find_unwind_entry)(void *, void *);
} api;
static int minor_version;
static atomic_bool readable;

static bool find_api(void)
{
#define FIND(name) (*(void **)&api.name = dlsym(RTLD_DEFAULT, #name))
    if (!FIND(jl_ver_major) || !FIND(jl_ver_minor) || api.jl_ver_major() != 1)
        return false;
    minor_version = api.jl_ver_minor();
    bool checked = false;
    for (size_t i = 0; i < LENGTH(checked_minors); i++)
        checked |= minor_version == checked_minors[i];
    if (!checked || !FIND(jl_getFunctionInfo) || !FIND(jl_get_pgcstack) || !FIND(jl_capture_interp_frame) ||
        !FIND(jl_nothing) || !FIND(jl_is_initialized))
        return false;
    if (minor_version >= FIRST_MINOR_WITH_DEBUG_INFO &&
        (!FIND(jl_uncompress1_codeloc) || !FIND(jl_debuginfo_file)))
        return false;
    /* Julia registers its code with the shared libgcc, and the recorder has a copy of its own. */
    void *libgcc = dlopen("libgcc_s.so.1", RTLD_LAZY | RTLD_NOLOAD);
    *(void **)&api.find_unwind_entry = libgcc ? dlsym(libgcc, "_Unwind_Find_FDE") : NULL;
    return api.find_unwind_entry;
}

static void look_for_julia(void)
{
    readable = find_api();
    dlerror(); /* the program must not find our failed look-ups there */
}

bool julia_is_loaded(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, look_for_julia);
    return api.jl_ver_major;
}

/* A program that embeds Julia may call MPI before jl_init. Asking Julia 1.9 for a line then would crash. */
bool julia_is_readable(void) { return julia_is_loaded() && readable && api.jl_is_initialized(); }

const void *julia_find_unwind_entry(void *address, void *bases)
{
    /* The unwinder is no place to take the loader's lock, so this does not look for Julia. */
    return readable ? api.find_unwind_entry(address, bases) : NULL;
}

static bool ends_with(const char *text, const char *end)
{
    size_t length = strlen(text);
    return length >= strlen(end) && !strcmp(text + length - strlen(end), end);
}

/* MPI.jl may be checked out anywhere. All its calls pass through one file, which gives its folder away. */
static char *_Atomic folder_of_bindings;

static void notice_bindings(const char *file)
{
    static const char calls[] = "api/generated_api.jl";
    if (folder_of_bindings || !ends_with(file, "/src/api/generated_api.jl"))
        return;
    char *none = NULL, *folder = strndup(file, strlen(file) - strlen(calls));
    if (!atomic_compare_exchange_strong(&folder_of_bindings, &none, folder))
        free(folder);
}

static void offer(struct julia_frame frame, julia_take *take, void *argument)
{
    if (!strncmp(frame.file, "./", 2))
        frame.file += 2;
    const char *bindings = folder_of_bindings;
    bool is_of_bindings = bindings && !strncmp(frame.file, bindings, strlen(bindings));
    /* `include` makes every other path absolute. */
    bool is_of_base = *frame.file != '/' && ends_with(frame.file, ".jl");
    if (!is_of_bindings && !is_of_base)
        take(&frame, argument);
}

bool julia_frames_at(const void *address, julia_take *take, void *argument)
{
    if (!julia_is_readable())
        return false;
    struct code_frame *frames = NULL;
    int count = api.jl_getFunctionInfo(&frames, (word)address - 1, true, false);
    bool is_julia = false;
    for (int i = 0; i < count; i++)
        if (frames[i].file)
            notice_bindings(frames[i].file);
    for (int i = 0; i < count; i++) {
        struct code_frame *frame = &frames[i];
        is_julia |= frame->function != NULL;
        if (frame->function && !frame->from_c) {
            /* The name of an inlined function ends in a semicolon. */
            frame->function[strcspn(frame->function, ";")] = 0;
            offer((struct julia_frame){frame->file ? frame->file : "", frame->function,
                                       frame->file && frame->line > 0 ? frame->line : 0},
                  take, argument);
        }
        free(frame->function);
        free(frame->file);
    }
    free(frames);
    return is_julia;
}

/* False for a method, and for an expression that has no lines. */
static bool read_statement(const void *statement, struct backtrace_entry *entry)
{
    return api.jl_capture_interp_frame(entry, statement, WORDS_OF_A_TOP_LEVEL_ENTRY) ==
               WORDS_OF_A_TOP_LEVEL_ENTRY &&
           entry->code != *api.jl_nothing;
}

const void *julia_statement(void)
{
    /* A thread that Julia does not know has no list. */
    const struct gc_frame **innermost = readable ? api.jl_get_pgcstack() : NULL;
    for (const struct gc_frame *frame = innermost ? *innermost : NULL; frame; frame = frame->outer) {
        /* The interpreter's state ends at the word before its frame, which is 0 until the state is filled. */
        const word *state = (const word *)frame - 1;
        struct backtrace_entry entry;
        if ((frame->roots & GC_FRAME_KIND) == GC_FRAME_OF_INTERPRETER && *state &&
            read_statement(state, &entry))
            return state;
    }
    return NULL;
}

static const char *name_of_level(bool is_outermost)
{
    return is_outermost ? "top-level scope" : "macro expansion";
}

static void visit_table(const struct tabled_code *code, size_t statement, julia_take *take, void *argument)
{
    if (statement >= code->indices->length || (const void *)code->lines == *api.jl_nothing)
        return;
    for (int32_t at = ((const int32_t *)code->indices->data)[statement];
         at > 0 && (size_t)at <= code->lines->length;) {
        const struct tabled_line *line = ((const struct tabled_line *const *)code->lines->data)[at - 1];
        at = line->inlined_at;
        take(&(struct julia_frame){line->file->name, name_of_level(!at), line->line}, argument);
    }
}

/* `statement` counts from 1. */
static void visit_tree(const struct debug_info *info, size_t statement, bool is_outermost, julia_take *take,
                       void *argument)
{
    struct code_location at = api.jl_uncompress1_codeloc(info->locations, statement);
    if (at.edge > 0 && (size_t)at.edge <= info->edges->length)
        visit_tree(info->edges->of[at.edge - 1], (size_t)at.statement_in_edge, false, take, argument);
    if (at.line <= 0)
        return;
    if ((const void *)info->lines != *api.jl_nothing)
        visit_tree(info->lines, (size_t)at.line, is_outermost, take, argument);
    else
        take(&(struct julia_frame){api.jl_debuginfo_file(info), name_of_level(is_outermost), at.line},
             argument);
}

static void visit_statement(const void *statement, julia_take *take, void *argument)
{
    struct backtrace_entry entry;
    if (!statement || !read_statement(statement, &entry))
        return;
    size_t index = entry.descriptor >> DESCRIPTOR_STATEMENT_SHIFT;
    if (minor_version < FIRST_MINOR_WITH_DEBUG_INFO)
        visit_table(entry.code, index, take, argument);
    else
        visit_tree(((const struct code_with_debug_info *)entry.code)->debug_info, index + 1, true, take,
                   argument);
}

/* The statement's own address would not do: its code is collected, and the next one takes its place. */
static void add_to_key(const struct julia_frame *frame, void *key)
{
    *(word *)key = mixed(mixed(*(word *)key, (word)frame->file), (word)frame->line);
}

word julia_statement_key(const void *statement)
{
    word key = HASH_START;
    visit_statement(statement, add_to_key, &key);
    return key | 1;
}

struct taker {
    julia_take *take;
    void *argument;
};

static void offer_to(const struct julia_frame *frame, void *argument)
{
    const struct taker *taker = argument;
    offer(*frame, taker->take, taker->argument);
}

void julia_statement_frames(const void *statement, julia_take *take, void *argument)
{
    visit_statement(statement, offer_to, &(struct taker){take, argument});
}
