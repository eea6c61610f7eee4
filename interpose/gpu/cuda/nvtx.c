/* NVTX ranges, taken straight from the program: this needs neither CUPTI nor a GPU. */
#include "core/clock.h"
#include "gpu/journal.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <wchar.h>

enum { CALLBACK_EXPORTS = 1, CORE_MODULE = 1, DOMAIN_MODULE = 5 };
enum { MESSAGE_ASCII = 1, MESSAGE_WIDE = 2, MESSAGE_REGISTERED = 3 };
enum { DEEPEST = 256, LONGEST_WIDE_NAME = 1024 };

typedef void (*handler)(void);

struct exports {
    size_t size;
    int (*function_table)(int module, handler ***table, unsigned *last);
};

struct attributes {
    uint16_t version, size;
    uint32_t unused_4[7];
    int32_t message_type;
    word message;
};

/* The pushed ranges of one thread. Each domain pops its own. */
struct stack {
    uint32_t thread, depth, too_deep;
    struct {
        word domain;
        uint64_t range;
    } open[DEEPEST];
};

static pthread_key_t stack_key;

static struct stack *own_stack(void)
{
    struct stack *stack = pthread_getspecific(stack_key);
    if (!stack && (stack = calloc(1, sizeof *stack))) {
        stack->thread = (uint32_t)syscall(SYS_gettid);
        pthread_setspecific(stack_key, stack);
    }
    return stack;
}

/* As UTF-8, whatever the program's locale. */
static uint32_t wide_text(const wchar_t *wide)
{
    char text[LONGEST_WIDE_NAME + 5], *at = text;
    for (; wide && *wide && at < text + LONGEST_WIDE_NAME; wide++) {
        uint32_t code = (uint32_t)*wide & 0x1fffff;
        int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
        *at++ = (char)((more ? 0xff80u >> more : 0) | code >> 6 * more);
        while (more--)
            *at++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    }
    *at = 0;
    return journal_text(text);
}

static uint32_t name_in(const struct attributes *attributes)
{
    switch (attributes && attributes->size >= sizeof *attributes ? attributes->message_type : 0) {
    case MESSAGE_ASCII: return journal_text((const char *)attributes->message);
    case MESSAGE_WIDE: return wide_text((const wchar_t *)attributes->message);
    case MESSAGE_REGISTERED: return (uint32_t)attributes->message;
    default: return 0;
    }
}

static uint64_t start(uint32_t name)
{
    static _Atomic uint64_t ranges;
    struct stack *stack = own_stack();
    uint64_t range = ++ranges;
    journal_put((struct gpu_record){.kind = GPU_RANGE_BEGIN,
                                    .name = name,
                                    .other = stack ? stack->thread : 0,
                                    .start = clock_ns(CLOCK_MONOTONIC),
                                    .first = range});
    return range;
}

static void end(uint64_t range)
{
    journal_put(
        (struct gpu_record){.kind = GPU_RANGE_END, .start = clock_ns(CLOCK_MONOTONIC), .first = range});
}

static int level_in(const struct stack *stack, word domain)
{
    int level = 0;
    for (uint32_t i = 0; i < stack->depth; i++)
        level += stack->open[i].domain == domain;
    return level;
}

static int push(word domain, uint32_t name)
{
    struct stack *stack = own_stack();
    if (!stack)
        return -1;
    int level = level_in(stack, domain);
    if (stack->depth == DEEPEST)
        return level + (int)stack->too_deep++;
    stack->open[stack->depth].domain = domain;
    stack->open[stack->depth++].range = start(name);
    return level;
}

static int domain_pop(word domain)
{
    struct stack *stack = own_stack();
    if (stack && stack->too_deep)
        return level_in(stack, domain) + (int)--stack->too_deep;
    for (uint32_t i = stack ? stack->depth : 0; i--;)
        if (stack->open[i].domain == domain) {
            end(stack->open[i].range);
            memmove(&stack->open[i], &stack->open[i + 1], (--stack->depth - i) * sizeof *stack->open);
            return level_in(stack, domain);
        }
    return -1;
}

static uint64_t start_ex(const struct attributes *attributes) { return start(name_in(attributes)); }
static uint64_t start_ascii(const char *name) { return start(journal_text(name)); }
static uint64_t start_wide(const wchar_t *name) { return start(wide_text(name)); }
static int push_ex(const struct attributes *attributes) { return push(0, name_in(attributes)); }
static int push_ascii(const char *name) { return push(0, journal_text(name)); }
static int push_wide(const wchar_t *name) { return push(0, wide_text(name)); }
static int pop(void) { return domain_pop(0); }

#define UNUSED __attribute__((unused))
static uint64_t domain_start(word domain UNUSED, const struct attributes *named) { return start_ex(named); }
static void domain_end(word domain UNUSED, uint64_t range) { end(range); }
static int domain_push(word domain, const struct attributes *named) { return push(domain, name_in(named)); }
/* The handle of a string, or of a domain, is the number of its text. */
static word register_ascii(word domain UNUSED, const char *text) { return journal_text(text); }
static word register_wide(word domain UNUSED, const wchar_t *text) { return wide_text(text); }
static word create_ascii(const char *name) { return journal_text(name); }
static word create_wide(const wchar_t *name) { return wide_text(name); }

/* By NVTX's numbers. Marks, and the names of threads and categories, are not recorded. */
static const handler core_handlers[] = {
    [4] = (handler)start_ex, [5] = (handler)start_ascii, [6] = (handler)start_wide, [7] = (handler)end,
    [8] = (handler)push_ex,  [9] = (handler)push_ascii,  [10] = (handler)push_wide, [11] = (handler)pop,
};
static const handler domain_handlers[] = {
    [2] = (handler)domain_start,  [3] = (handler)domain_end,      [4] = (handler)domain_push,
    [5] = (handler)domain_pop,    [10] = (handler)register_ascii, [11] = (handler)register_wide,
    [12] = (handler)create_ascii, [13] = (handler)create_wide,
};

static void install(const struct exports *exports, int module, const handler *handlers, unsigned count)
{
    handler **table = NULL;
    unsigned last = 0;
    if (exports->function_table(module, &table, &last) && table)
        for (unsigned id = 0; id < count && id <= last; id++)
            if (handlers[id] && table[id])
                *table[id] = handlers[id];
}

static bool has_key;
static void create_key(void) { has_key = !pthread_key_create(&stack_key, free); }

/* Each module that embeds NVTX calls this in the library that NVTX_INJECTION64_PATH names. */
EXPORT int InitializeInjectionNvtx2(const void *(*export_table)(uint32_t))
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_key);
    const struct exports *exports = export_table(CALLBACK_EXPORTS);
    if (!has_key || !exports || !journal_open())
        return 0;
    install(exports, CORE_MODULE, core_handlers, LENGTH(core_handlers));
    install(exports, DOMAIN_MODULE, domain_handlers, LENGTH(domain_handlers));
    return 1;
}
