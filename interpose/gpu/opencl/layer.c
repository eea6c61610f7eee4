#include "gpu/opencl/layer.h"

#include "core/elf.h"
#include "core/settings.h"
#include "gpu/journal.h"
#include "gpu/opencl/entry/entry.h"
#include "gpu/opencl/memory.h"
#include "gpu/opencl/order.h"
#include "gpu/opencl/queues.h"
#include "gpu/opencl/timing.h"
#include "gpu/opencl/work.h"
#include "threads/roster.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_LOADERS = 4, MOST_BINDINGS = 256 };

pthread_mutex_t opencl_lock = PTHREAD_MUTEX_INITIALIZER;

static struct loader loaders[MOST_LOADERS];
static atomic_uint loader_count;
static struct binding bindings[MOST_BINDINGS];
static unsigned binding_count;
static const char *_Atomic postponed_problem;

static handler look_up, look_up_for_platform;
#define FUNCTION(text, place, handler, ...) {.name = #text, .slot = place, .handle = handler, __VA_ARGS__},
static const struct opencl_function functions[] = {OPENCL_FUNCTIONS(FUNCTION)};

#define EACH_ARGUMENT(X)                                                                                     \
    X(0), X(1), X(2), X(3), X(4), X(5), X(6), X(7), X(8), X(9), X(10), X(11), X(12), X(13), X(14), X(15)
#define PARAMETER(n) word argument##n
#define ARGUMENT(n) argument##n
#define ELEMENT(n) arguments[n]

word pass_on(const struct binding *called, word *arguments)
{
    bool made_drivers = makes_driver_threads;
    makes_driver_threads = true;
    word result = ((word (*)(EACH_ARGUMENT(PARAMETER)))called->next)(EACH_ARGUMENT(ELEMENT));
    makes_driver_threads = made_drivers;
    return result;
}

/* Each loader and platform has its own next function, which only the address that was called can tell. */
/* clang-format off */
#define SIXTEEN(X, n) \
    X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7) \
    X(n##8) X(n##9) X(n##a) X(n##b) X(n##c) X(n##d) X(n##e) X(n##f)
#define EACH_BINDING(X) \
    SIXTEEN(X, 0x0) SIXTEEN(X, 0x1) SIXTEEN(X, 0x2) SIXTEEN(X, 0x3) SIXTEEN(X, 0x4) SIXTEEN(X, 0x5) \
    SIXTEEN(X, 0x6) SIXTEEN(X, 0x7) SIXTEEN(X, 0x8) SIXTEEN(X, 0x9) SIXTEEN(X, 0xa) SIXTEEN(X, 0xb) \
    SIXTEEN(X, 0xc) SIXTEEN(X, 0xd) SIXTEEN(X, 0xe) SIXTEEN(X, 0xf)
/* clang-format on */
#define STUB(n)                                                                                              \
    static word stub##n(EACH_ARGUMENT(PARAMETER))                                                            \
    {                                                                                                        \
        return bindings[n].function->handle(&bindings[n], (word[MOST_ARGUMENTS]){EACH_ARGUMENT(ARGUMENT)});  \
    }
#define STUB_ADDRESS(n) stub##n,
EACH_BINDING(STUB)
static void *const stubs[MOST_BINDINGS] = {EACH_BINDING(STUB_ADDRESS)};

static void start(void)
{
    if (!journal_open())
        return;
    backend_started(SOURCE_OPENCL, OPENCL_LAYER_API_VERSION_100, NULL, timing_collect);
    atexit(timing_end); /* the newest runs first, and so before the journal's */
}

bool layer_records(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    if (!journal_is_recording())
        return false;
    const char *problem = PEEK(postponed_problem) ? atomic_exchange(&postponed_problem, NULL) : NULL;
    if (problem)
        backend_gives_up(SOURCE_OPENCL, problem);
    return true;
}

void layer_gives_up(const char *problem)
{
    static atomic_bool has_said;
    if (layer_records() && !atomic_exchange(&has_said, true))
        backend_gives_up(SOURCE_OPENCL, problem);
}

/* The address to hand out in place of `next`. */
static void *bind(const struct opencl_function *function, const struct loader *loader, void *next)
{
    pthread_mutex_lock(&opencl_lock);
    unsigned at = 0;
    while (at < binding_count && (bindings[at].next != next || bindings[at].function->name != function->name))
        at++;
    if (at == binding_count && at < MOST_BINDINGS)
        bindings[binding_count++] = (struct binding){function, loader, next};
    pthread_mutex_unlock(&opencl_lock);
    if (at < MOST_BINDINGS)
        return stubs[at];
    postponed_problem = "the process has more OpenCL loaders and platforms than can be followed";
    return next;
}

static word unknown_work(const struct binding *called, word *arguments)
{
    char problem[200];
    snprintf(problem, sizeof problem, "OpenCL work that is enqueued by %.100s is not recorded",
             called->function->name);
    layer_gives_up(problem);
    return pass_on(called, arguments);
}

static bool may_enqueue_work(const char *name)
{
    return !strncmp(name, "clEnqueue", strlen("clEnqueue")) && !strstr(name, "Acquire") &&
           !strstr(name, "Release") && !strstr(name, "Semaphore");
}

/* NULL for one that the layer leaves alone. */
static const struct opencl_function *function_named(const char *name)
{
    for (size_t i = 0; i < LENGTH(functions); i++)
        if (!strcmp(name, functions[i].name))
            return &functions[i];
    if (!may_enqueue_work(name))
        return NULL;
    static struct opencl_function unknown[MOST_BINDINGS];
    static const struct opencl_function unnamed = {.name = "an extension", .handle = unknown_work};
    pthread_mutex_lock(&opencl_lock);
    struct opencl_function *found = unknown;
    while (found < unknown + LENGTH(unknown) && found->name && strcmp(found->name, name))
        found++;
    bool has_room = found < unknown + LENGTH(unknown);
    if (has_room && !found->name)
        *found = (struct opencl_function){.name = strdup(name), .handle = unknown_work};
    has_room = has_room && found->name;
    pthread_mutex_unlock(&opencl_lock);
    return has_room ? found : &unnamed;
}

static word followed(const struct loader *loader, word name, word address)
{
    struct dl_phdr_info object;
    /* The loader's own functions lead back here. */
    if (!address || (elf_object_at(address, &object) && object.dlpi_addr == loader->base))
        return address;
    const struct opencl_function *function = function_named((const char *)name);
    return function ? (word)bind(function, loader, (void *)address) : address;
}

static word look_up(const struct binding *called, word *arguments)
{
    return followed(called->loader, arguments[0], pass_on(called, arguments));
}

static word look_up_for_platform(const struct binding *called, word *arguments)
{
    return followed(called->loader, arguments[1], pass_on(called, arguments));
}

static void hold_lock(void) { pthread_mutex_lock(&opencl_lock); }
static void release_lock(void) { pthread_mutex_unlock(&opencl_lock); }

static struct loader *add_loader(const void *caller, void *const *next)
{
    struct dl_phdr_info object = {0};
    /* hwloc unloads its loader after each use, and would bring a new one every time. */
    if (elf_object_at((word)caller, &object) && *object.dlpi_name &&
        !dlopen(object.dlpi_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE))
        dlerror();
#define SERVICE(name, slot) .name = next[slot],
    struct loader loader = {.base = object.dlpi_addr, OPENCL_SERVICES(SERVICE)};
    pthread_mutex_lock(&opencl_lock);
    unsigned at = loader_count;
    if (at < MOST_LOADERS) {
        loaders[at] = loader;
        loader_count++;
    }
    pthread_mutex_unlock(&opencl_lock);
    if (at == 0)
        pthread_atfork(hold_lock, release_lock, release_lock);
    return at < MOST_LOADERS ? &loaders[at] : NULL;
}

EXPORT void *const *overlaptrace_opencl_layer(const void *caller, uint32_t slots, void *const *next)
{
    static void *tables[MOST_LOADERS][DISPATCH_SLOTS];
    /* Another library's constructor may start OpenCL before the recorder's own has run. */
    if (!settings.folder)
        settings_read();
    if (!settings.folder || settings.gpu_off || settings.gpu_unused || slots < DISPATCH_SLOTS)
        return NULL;
    const struct loader *loader = add_loader(caller, next);
    if (!loader)
        return NULL;
    void **table = tables[loader - loaders];
    for (const struct opencl_function *function = functions; function < functions + LENGTH(functions);
         function++)
        if (function->slot != EXTENSION && next[function->slot])
            table[function->slot] = bind(function, loader, next[function->slot]);
    return table;
}

bool layer_is_in_any_loader(void) { return loader_count; }

bool layer_is_in(word loader_base)
{
    for (unsigned i = 0; i < loader_count; i++)
        if (loaders[i].base == loader_base)
            return true;
    return false;
}
