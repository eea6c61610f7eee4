#include "wrap/pickling.h"

#include "sites/python.h"
#include "wrap/enter_leave.h"

#include <dlfcn.h>
#include <string.h>

/* A built-in function holds the address through which C code calls it. That is swapped for a wrapper, so the
 * object, its results and its exceptions stay as they were. All here runs under the GIL. */
typedef void *(*vectorcall)(void *callable, void *const *arguments, size_t count, void *names);
static _Atomic vectorcall real_dumps, real_loads;

/* Byte offsets, the same in every version for which python.c calls python_after_visit. */
enum { TYPE_OF_AN_OBJECT = 8, TYPE_VECTORCALL_OFFSET = 56 };
/* The interpreter puts fewer frames than this between a C caller and the function. */
enum { FRAMES_TO_CALLER = 4, CACHED_KEY_BITS = 6 };

struct search {
    unsigned frames;
    bool found;
};

static bool look_for_mpi4py(const struct native_frame *frame, void *argument)
{
    struct search *search = argument;
    struct module module = module_at((const char *)frame->address - 1);
    search->found = strstr(module.path, "/mpi4py/");
    return !search->found && module.owner == OWNER_PYTHON && ++search->frames < FRAMES_TO_CALLER;
}

/* The program's own pickling is its compute. The answer is kept for the Python instruction that runs. */
static bool is_from_mpi4py(struct caller caller)
{
    static _Atomic word answers[1 << CACHED_KEY_BITS]; /* a key, with the answer as its lowest bit */
    word key = mixed(python_key(1).key, (word)caller.address) << 1;
    _Atomic word *answer = &answers[hash_word(key) % LENGTH(answers)];
    if ((PEEK(*answer) & ~(word)1) != key) {
        uint64_t start = clock_ticks();
        struct search search = {0};
        unwind_from(caller, look_for_mpi4py, &search);
        *answer = key | search.found;
        overhead_charge_learning(start);
    }
    return PEEK(*answer) & 1;
}

/* An object's own methods may call MPI, and those calls must be recorded. So this one is written once it is
 * over, and only if there were none. */
INLINE void *timed(enum function function, vectorcall real, void *callable, void *const *arguments,
                   size_t count, void *names, struct caller caller)
{
    struct thread *thread = this_thread;
    if (!thread || inside_wrapper.stack || PEEK(recorder_state) != RECORDER_ACTIVE)
        return real(callable, arguments, count, names);
    SAVE_FRAME_POINTER();
    uint64_t calls = PEEK(thread->tally.amounts[CHARGE_CALL]), slot = thread->log.slot, start = clock_ticks();
    void *result = real(callable, arguments, count, names);
    struct call call;
    if (result && thread == this_thread && thread->log.slot == slot &&
        PEEK(thread->tally.amounts[CHARGE_CALL]) == calls && is_from_mpi4py(caller) &&
        shared_call_enter(&call, function, ROLE_LOCAL, caller)) {
        call.record->large = call.start = start;
        shared_call_return(&call, ROLE_LOCAL, 0);
        shared_call_leave(&call, ROLE_LOCAL);
    }
    return result;
}

#define CALLER ((struct caller){__builtin_return_address(0), __builtin_dwarf_cfa()})

static void *dumps(void *callable, void *const *arguments, size_t count, void *names)
{
    return timed(F_pickle_dumps, real_dumps, callable, arguments, count, names, CALLER);
}

static void *loads(void *callable, void *const *arguments, size_t count, void *names)
{
    return timed(F_pickle_loads, real_loads, callable, arguments, count, names, CALLER);
}

static void swap(char *function, vectorcall wrapper, _Atomic vectorcall *real)
{
    const char *type = function ? *(char **)(function + TYPE_OF_AN_OBJECT) : NULL;
    if (!type || type != dlsym(RTLD_DEFAULT, "PyCFunction_Type"))
        return;
    vectorcall *entry = (vectorcall *)(function + *(const ptrdiff_t *)(type + TYPE_VECTORCALL_OFFSET));
    if ((char *)entry != function && (*real = *entry))
        *entry = wrapper;
}

static void wrap_once_imported(void)
{
    void *(*modules)(void) = (void *(*)(void))dlsym(RTLD_DEFAULT, "PyImport_GetModuleDict");
    void *(*names_of)(void *) = (void *(*)(void *))dlsym(RTLD_DEFAULT, "PyModule_GetDict");
    void *(*item)(void *, const char *) =
        (void *(*)(void *, const char *))dlsym(RTLD_DEFAULT, "PyDict_GetItemString");
    void *module = modules && names_of && item ? item(modules(), "_pickle") : NULL;
    void *names = module ? names_of(module) : NULL;
    if (!names)
        return;
    python_after_visit = NULL;
    swap(item(names, "dumps"), dumps, &real_dumps);
    swap(item(names, "loads"), loads, &real_loads);
}

void pickling_start(void) { python_after_visit = wrap_once_imported; }
