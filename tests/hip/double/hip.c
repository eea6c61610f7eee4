/* A stand-in for HIP, with exact durations. A kernel takes 50 us, except that "interior" takes 10 ns a round.
 * A copy takes 4 ns a byte, and a memset 1. As in HIP, memsets, small copies and those between devices are
 * kernels, and a copy of pageable memory goes in pieces through a buffer of the runtime's. */
#include "double.h"

#include <dlfcn.h>
#include <hip/hip_runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LATENCY_NS = 100000, KERNEL_NS = 50000, SMALL_BYTES = 4096, PIECE_BYTES = 65536, MOST_KERNELS = 32 };

struct ihipStream_t {
    uint64_t busy_until, agent;
};

struct ihipEvent_t {
    uint64_t time;
};

static struct hip_table table;
static int has_started;
static uint64_t all_done;
static _Thread_local hipError_t last_error;
static _Thread_local int device;

int double_hip_has_started(void) { return has_started; }

/* In a real program, its kernels do this, before the recorder's constructor. */
__attribute__((constructor)) static void register_kernels(void)
{
    static struct hip_table compiler;
    rocprofiler_register_library_api_table("hip_compiler", NULL, 0, (void *[]){&compiler}, 1, &(uint64_t){0});
}

static hipError_t enter(const char *function, const void *arguments, size_t size)
{
    if (!has_started++)
        rocprofiler_register_library_api_table("hip", NULL, 0, (void *[]){&table}, 1, &(uint64_t){0});
    if (table.called)
        table.called(function, PHASE_ENTER, arguments, size);
    return hsa_init() ? hipErrorNoDevice : hipSuccess;
}

static hipError_t leave(const char *function, const void *arguments, size_t size, hipError_t error)
{
    if (table.called)
        table.called(function, PHASE_EXIT, arguments, size);
    if (error || ROCM < 7)
        last_error = error;
    return error;
}

/* A function's body. Its arguments reach the SDK as a structure of its parameters. */
#define VALUES(...) {__VA_ARGS__}
#define API(fields, values, action)                                                                          \
    struct {                                                                                                 \
        fields;                                                                                              \
    } given = VALUES values;                                                                                 \
    hipError_t error = enter(__func__, &given, sizeof given);                                                \
    if (!error) {                                                                                            \
        action;                                                                                              \
    }                                                                                                        \
    return leave(__func__, &given, sizeof given, error)
#define UNTRACED(action) API(char none, (0), action)

static hipStream_t resolved(hipStream_t stream)
{
    static struct ihipStream_t nulls[GPUS];
    static _Thread_local struct ihipStream_t own;
    if (stream && stream != hipStreamPerThread)
        return stream;
    stream = stream ? &own : &nulls[device];
    stream->agent = FIRST_GPU + device;
    return stream;
}

static uint64_t later(uint64_t one, uint64_t other) { return one > other ? one : other; }

static void enqueue(hipStream_t stream, struct work work, uint64_t duration)
{
    stream = resolved(stream);
    work.agent = work.agent ?: stream->agent;
    work.start = later(double_now() + LATENCY_NS, stream->busy_until);
    stream->busy_until = work.end = work.start + duration;
    all_done = later(all_done, work.end);
    double_submit(work);
}

static void run_kernel(const char *name, hipStream_t stream, uint64_t duration)
{
    static struct {
        char symbol[200];
        uint64_t kernel;
    } loaded[MOST_KERNELS];
    char symbol[sizeof loaded->symbol];
    snprintf(symbol, sizeof symbol, "%s.kd", name);
    size_t at = 0;
    while (loaded[at].kernel && strcmp(loaded[at].symbol, symbol))
        at++;
    loaded[at].kernel = loaded[at].kernel ?: double_load_kernel(strcpy(loaded[at].symbol, symbol));
    enqueue(stream, (struct work){.kernel = loaded[at].kernel}, duration);
}

/* The program must export its kernels' names. */
static void launch(const void *function, void **arguments, hipStream_t stream)
{
    Dl_info symbol;
    if (!dladdr(function, &symbol) || !symbol.dli_sname)
        abort();
    const char *name = symbol.dli_sname;
    int unpacks = strstr(name, "unpack") != NULL;
    for (long i = 0; strstr(name, "pack") && i < *(long *)arguments[1]; i += 512) {
        double *face = (double *)double_bytes_at(*(void **)arguments[0]) + i, value = *(double *)arguments[2];
        if (!unpacks)
            *face = value;
        else if (*face != value)
            *(int *)double_bytes_at(*(void **)arguments[3]) = 1;
    }
    run_kernel(name, stream, strstr(name, "interior") ? 10 * *(uint64_t *)arguments[1] : KERNEL_NS);
}

static void copy(char *target, const char *source, size_t bytes, hipStream_t stream)
{
    static char staging[PIECE_BYTES];
    memcpy(double_bytes_at(target), double_bytes_at(source), bytes);
    int to = double_type_of(target), from = double_type_of(source), outward = from == hipMemoryTypeDevice;
    if (bytes <= SMALL_BYTES || to == from) {
        run_kernel("__amd_rocclr_copyBuffer", stream, 4 * bytes);
        return;
    }
    int is_pageable = (outward ? to : from) == hipMemoryTypeUnregistered;
    /* The GPU may stand for pinned memory too. */
    uint64_t gpu = resolved(stream)->agent, host = ROCM >= 7 && !is_pageable ? gpu : CPU;
    for (size_t done = 0, piece; done < bytes; done += piece) {
        piece = is_pageable && bytes - done > PIECE_BYTES ? PIECE_BYTES : bytes - done;
        struct work work = {.agent = outward ? host : gpu,
                            .source_agent = outward ? gpu : host,
                            .bytes = piece,
                            .source = is_pageable && !outward ? staging : source + done,
                            .target = is_pageable && outward ? staging : target + done};
        enqueue(stream, work, 4 * piece);
    }
}

static void fill(void *target, int value, size_t bytes, hipStream_t stream)
{
    memset(double_bytes_at(target), value, bytes);
    run_kernel("__amd_rocclr_fillBufferAligned", stream, bytes);
}

static void finish(hipStream_t stream) { double_sleep_until(resolved(stream)->busy_until); }

static hipError_t allocate(void **memory, size_t bytes, hipMemoryType type)
{
    return (*memory = double_allocate(bytes, type)) ? hipSuccess : hipErrorOutOfMemory;
}

/* With DOUBLE_NO_ATTRIBUTES it fails for pageable memory, as HIP 5's does. */
static hipError_t describe(hipPointerAttribute_t *attributes, const void *pointer)
{
    int type = later(double_type_of(pointer) + 1, 1) - 1;
    *attributes = (hipPointerAttribute_t){.type = type, .isManaged = type == hipMemoryTypeManaged};
    return !pointer || (!type && getenv("DOUBLE_NO_ATTRIBUTES")) ? hipErrorInvalidValue : hipSuccess;
}

const char *hipGetErrorString(hipError_t error)
{
    return error == hipErrorNoDevice ? "no ROCm-capable device is detected" : error ? "an error" : "no error";
}

hipError_t hipPeekAtLastError(void) { return last_error; }

hipError_t hipGetLastError(void)
{
    hipError_t error = last_error;
    last_error = hipSuccess;
    return error;
}

// clang-format off
hipError_t hipRuntimeGetVersion(int *version) { UNTRACED(*version = ROCM * 10000000 + 200000 + 41134); }
hipError_t hipGetDeviceCount(int *count) { *count = 0; UNTRACED(*count = GPUS); }
hipError_t hipDeviceGetName(char *name, int length, int id) { UNTRACED(snprintf(name, length, "Stand-in %d", id)); }
hipError_t hipSetDevice(int id) { API(int id, (id), if (id < GPUS) device = id; else error = hipErrorInvalidValue); }
hipError_t hipMalloc(void **memory, size_t bytes) { UNTRACED(error = allocate(memory, bytes, hipMemoryTypeDevice)); }
hipError_t hipFree(void *memory) { UNTRACED(if (double_type_of(memory) < hipMemoryTypeDevice) abort()); }
hipError_t hipHostFree(void *memory) { UNTRACED(if (double_type_of(memory) != hipMemoryTypeHost) abort()); }
hipError_t hipEventCreate(hipEvent_t *event) { UNTRACED(*event = calloc(1, sizeof **event)); }
hipError_t hipDeviceSynchronize(void) { UNTRACED(double_sleep_until(all_done)); }
hipError_t hipEventSynchronize(hipEvent_t event) { API(hipEvent_t event, (event), double_sleep_until(event->time)); }
hipError_t hipStreamSynchronize(hipStream_t stream) { API(hipStream_t stream, (stream), finish(stream)); }
// clang-format on

hipError_t hipStreamSynchronize_spt(hipStream_t stream)
{
    API(hipStream_t stream, (stream), finish(stream ?: hipStreamPerThread));
}

hipError_t hipHostMalloc(void **memory, size_t bytes, unsigned flags)
{
    UNTRACED(error = flags ? hipErrorInvalidValue : allocate(memory, bytes, hipMemoryTypeHost));
}

hipError_t hipMallocManaged(void **memory, size_t bytes, unsigned flags)
{
    UNTRACED(error = flags != 1 ? hipErrorInvalidValue : allocate(memory, bytes, hipMemoryTypeManaged));
}

hipError_t hipPointerGetAttributes(hipPointerAttribute_t *attributes, const void *pointer)
{
    UNTRACED(error = describe(attributes, pointer));
}

hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned flags)
{
    UNTRACED((void)flags; *stream = calloc(1, sizeof **stream); (*stream)->agent = FIRST_GPU + device);
}

hipError_t hipEventElapsedTime(float *milliseconds, hipEvent_t start, hipEvent_t stop)
{
    UNTRACED(*milliseconds = (float)(stop->time - start->time) * 1e-6f);
}

hipError_t hipLaunchKernel(const void *function, dim3 blocks, dim3 threads, void **arguments, size_t shared,
                           hipStream_t stream)
{
    API(const void *function; dim3 blocks; dim3 threads; void **arguments; size_t shared;
        hipStream_t stream, (function, blocks, threads, arguments, shared, stream),
        launch(function, arguments, stream));
}

hipError_t hipMemcpy(void *target, const void *source, size_t bytes, hipMemcpyKind kind)
{
    API(void *target; const void *source; size_t bytes;
        hipMemcpyKind kind, (target, source, bytes, kind), copy(target, source, bytes, NULL); finish(NULL));
}

hipError_t hipMemcpyAsync(void *target, const void *source, size_t bytes, hipMemcpyKind kind,
                          hipStream_t stream)
{
    API(void *target; const void *source; size_t bytes; hipMemcpyKind kind;
        hipStream_t stream, (target, source, bytes, kind, stream), copy(target, source, bytes, stream));
}

hipError_t hipMemset(void *target, int value, size_t bytes)
{
    API(void *target; int value; size_t bytes, (target, value, bytes), fill(target, value, bytes, NULL));
}

hipError_t hipMemsetD32Async(void *target, int value, size_t count, hipStream_t stream)
{
    API(void *target; int value; size_t count;
        hipStream_t stream, (target, value, count, stream), fill(target, value, 4 * count, stream));
}

hipError_t hipStreamWriteValue32(hipStream_t stream, void *target, unsigned value, unsigned flags)
{
    UNTRACED(*(unsigned *)double_bytes_at(target) = value | flags;
             run_kernel("__amd_rocclr_streamOpsWrite", stream, 1000));
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream)
{
    API(hipEvent_t event;
        hipStream_t stream, (event, stream), event->time = later(double_now(), resolved(stream)->busy_until));
}

hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags)
{
    API(hipStream_t stream; hipEvent_t event;
        unsigned flags, (stream, event, flags),
        resolved(stream)->busy_until = later(resolved(stream)->busy_until, event->time));
}
