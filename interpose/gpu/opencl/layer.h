/* The layer between OpenCL's loader and its drivers. Every argument is a pointer or an integer, so each is
 * taken as a word, and one handler serves all the functions of a kind. */
#pragma once

#include "gpu/backend.h"
#include "gpu/opencl/abi.h"

#include <pthread.h>

/* A process may have several loaders: pyopencl brings its own. */
struct loader {
    word base;
#define SERVICE(name, slot) int32_t (*name)(word, word, word, word, word);
    OPENCL_SERVICES(SERVICE)
#undef SERVICE
};

enum { MOST_ARGUMENTS = 16 };
struct binding;
typedef word handler(const struct binding *called, word *arguments);

struct opencl_function {
    const char *name;
    int slot;
    handler *handle;
    enum gpu_direction direction;
    enum memory_kind memory;
    struct places at;
};

struct binding {
    const struct opencl_function *function;
    const struct loader *loader;
    void *next;
};

/* Calls the next layer or the driver. */
handler pass_on;

INLINE bool succeeded(word status) { return (int32_t)status == 0; }

/* For all of this back end's tables. It is never held during a call to the driver, whose callbacks take it.
 */
extern pthread_mutex_t opencl_lock;

bool layer_is_in_any_loader(void);
bool layer_is_in(word loader_base);
/* Makes the GPU file, which a process that only lists devices never gets. False if nothing is recorded. */
bool layer_records(void);
/* Says once that some work cannot be recorded. */
void layer_gives_up(const char *problem);
