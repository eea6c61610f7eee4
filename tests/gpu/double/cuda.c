/* A stand-in for libcuda and libcudart. Its GPU is a timetable: work takes effect at once, each stream notes
 * when it would have finished, and a sync sleeps until then. */
#define _GNU_SOURCE
#include "double.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { LAUNCH_NS = 5000, SHORT_KERNEL_NS = 100000, NS_PER_BYTE = 4, MOST = 64 };

struct CUstream_st {
    uint64_t free_at;
};
struct CUevent_st {
    uint64_t at, recording;
};

const struct observer *double_observer;
static struct CUstream_st streams[MOST];
static int stream_count = 1, allocation_count, kernel_count;
static struct {
    CUdeviceptr low, high;
    unsigned type, managed;
} allocations[MOST];
static struct {
    const void *stub;
    const char *name;
} kernels[MOST];
static _Atomic uint32_t correlations;
static _Thread_local uint32_t correlation, depth;

uint64_t double_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

static int has_context;

CUresult cuCtxGetCurrent(CUcontext *context) { return *context = NULL, CUDA_SUCCESS; }

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active)
{
    *flags = 0;
    *active = has_context;
    return device ? CUDA_ERROR_INVALID_DEVICE : CUDA_SUCCESS;
}

/* As a library would that syncs under a lock of its own, which another thread wants meanwhile. */
void double_sync_holding(pthread_mutex_t *lock)
{
    pthread_mutex_lock(lock);
    nanosleep(&(struct timespec){.tv_nsec = 300000000}, NULL);
    cudaDeviceSynchronize();
    pthread_mutex_unlock(lock);
}

CUresult cuInit(unsigned flags)
{
    static int started;
    const char *path = getenv("CUDA_INJECTION64_PATH");
    void *tool = !started++ && path ? dlopen(path, RTLD_NOW) : NULL;
    if (tool)
        ((int (*)(void))dlsym(tool, "InitializeInjection"))();
    return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

static struct api_call enter(CUpti_CallbackDomain domain, CUpti_CallbackId id, const char *name,
                             const void *with)
{
    cuInit(0);
    has_context = 1;
    if (!depth++)
        correlation = ++correlations;
    struct api_call call = {domain, id, name, with, correlation, double_now()};
    if (double_observer)
        double_observer->enter(&call);
    return call;
}

static void leave(const struct api_call *call)
{
    depth--;
    if (double_observer)
        double_observer->leave(call);
}

#define API(domain, name, parameters)                                                                        \
    __attribute__((cleanup(leave))) struct api_call domain##_call =                                          \
        enter(CUPTI_CB_DOMAIN_##domain##_API, CUPTI_##domain##_TRACE_CBID_##name, #name, parameters)

static cudaStream_t resolved(cudaStream_t stream) { return stream ? stream : streams; }

static void report(struct activity activity, cudaStream_t stream)
{
    activity.correlation = correlation;
    activity.stream = stream ? 7 + (uint32_t)(stream - streams) : CUPTI_SYNCHRONIZATION_INVALID_VALUE;
    if (double_observer)
        double_observer->report(&activity);
}

static uint64_t later(uint64_t a, uint64_t b) { return a > b ? a : b; }

static void enqueue(cudaStream_t stream, uint64_t length_ns, struct activity work)
{
    stream = resolved(stream);
    work.start = later(stream->free_at, double_now() + LAUNCH_NS);
    work.end = stream->free_at = work.start + length_ns;
    report(work, stream);
}

static void synchronize(uint64_t until, cudaStream_t stream, int type, uint64_t recording)
{
    struct activity sync = {CUPTI_ACTIVITY_KIND_SYNCHRONIZATION, .start = double_now(), .type = type};
    struct timespec time = {until / 1000000000, until % 1000000000};
    while (clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &time, NULL))
        ;
    sync.end = double_now();
    sync.recording = recording;
    report(sync, stream);
}

static cudaError_t allocate(void **memory, size_t bytes, unsigned type, unsigned managed)
{
    cuInit(0);
    *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(*memory, bytes, MADV_NOHUGEPAGE); /* so that a test can tell which pages were touched */
    CUdeviceptr low = (CUdeviceptr)*memory;
    allocations[allocation_count++] = (__typeof__(*allocations)){low, low + bytes, type, managed};
    return cudaSuccess;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *wanted, void **answers,
                                CUdeviceptr address)
{
    API(DRIVER, cuPointerGetAttributes, NULL);
    for (int i = 0; i < allocation_count; i++)
        for (unsigned j = 0; j < count && allocations[i].low <= address && address < allocations[i].high; j++)
            if (wanted[j] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
                *(unsigned *)answers[j] = allocations[i].type;
            else if (wanted[j] == CU_POINTER_ATTRIBUTE_IS_MANAGED)
                *(unsigned *)answers[j] = allocations[i].managed;
    return CUDA_SUCCESS;
}

static int is_on_device(CUdeviceptr address)
{
    unsigned type = 0;
    cuPointerGetAttributes(1, &(CUpointer_attribute){CU_POINTER_ATTRIBUTE_MEMORY_TYPE}, &(void *){&type},
                           address);
    return type == CU_MEMORYTYPE_DEVICE;
}

CUresult cuMemcpyAsync(CUdeviceptr target, CUdeviceptr source, size_t bytes, CUstream stream)
{
    API(DRIVER, cuMemcpyAsync, (&(cuMemcpyAsync_params){target, source, bytes, stream}));
    int type = !is_on_device(source)  ? CUPTI_ACTIVITY_MEMCPY_KIND_HTOD
               : is_on_device(target) ? CUPTI_ACTIVITY_MEMCPY_KIND_DTOD
                                      : CUPTI_ACTIVITY_MEMCPY_KIND_DTOH;
    memmove((void *)target, (void *)source, bytes);
    enqueue(stream, bytes * NS_PER_BYTE,
            (struct activity){CUPTI_ACTIVITY_KIND_MEMCPY, .bytes = bytes, .type = type});
    return CUDA_SUCCESS;
}

CUresult cuMemcpyPeerAsync(CUdeviceptr target, CUcontext to, CUdeviceptr source, CUcontext from, size_t bytes,
                           CUstream stream)
{
    API(DRIVER, cuMemcpyPeerAsync, (&(cuMemcpyPeerAsync_params){target, to, source, from, bytes, stream}));
    memmove((void *)target, (void *)source, bytes);
    enqueue(stream, bytes * NS_PER_BYTE,
            (struct activity){CUPTI_ACTIVITY_KIND_MEMCPY2, .bytes = bytes,
                              .type = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP});
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream)
{
    API(DRIVER, cuStreamSynchronize, NULL);
    stream = resolved(stream);
    synchronize(stream->free_at, stream, CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE, 0);
    return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream)
{
    API(DRIVER, cuStreamQuery, NULL);
    return resolved(stream)->free_at <= double_now() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

void double_launch(const char *name, void **arguments, cudaStream_t stream)
{
    API(RUNTIME, cudaLaunchKernel_v7000, NULL);
    API(DRIVER, cuLaunchKernel, NULL);
    double *faces = *(double **)arguments[0];
    long count = *(long *)arguments[1];
    int is_interior = !!strstr(name, "interior"), unpacks = !!strstr(name, "unpack");
    /* Every 512th value stands for the rest, so that the host spends no time that a GPU would. */
    for (long i = 0; !is_interior && i < count; i += 512)
        if (!unpacks)
            faces[i] = *(double *)arguments[2];
        else if (faces[i] != *(double *)arguments[2])
            **(int **)arguments[3] = 1;
    enqueue(stream, is_interior ? 10 * count : SHORT_KERNEL_NS,
            (struct activity){CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .name = name});
}

/* Any graph is two kernels and a memset. */
cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream)
{
    API(RUNTIME, cudaGraphLaunch_v10000, &graph);
    enqueue(stream, 1000, (struct activity){CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .name = "_Z4nodeIiEvPT_"});
    enqueue(stream, 1000, (struct activity){CUPTI_ACTIVITY_KIND_MEMSET, .bytes = 8});
    enqueue(stream, 1000,
            (struct activity){CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .name = "ncclDevKernel_Sum"});
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *target, const void *source, size_t bytes, enum cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    API(RUNTIME, cudaMemcpyAsync_v3020,
        (&(cudaMemcpyAsync_v3020_params){target, source, bytes, kind, stream}));
    return (cudaError_t)cuMemcpyAsync((CUdeviceptr)target, (CUdeviceptr)source, bytes, stream);
}

cudaError_t cudaMemcpy(void *target, const void *source, size_t bytes, enum cudaMemcpyKind kind)
{
    API(RUNTIME, cudaMemcpy_v3020, (&(cudaMemcpy_v3020_params){target, source, bytes, kind}));
    cuMemcpyAsync((CUdeviceptr)target, (CUdeviceptr)source, bytes, NULL);
    return (cudaError_t)cuStreamSynchronize(NULL);
}

cudaError_t cudaMemset(void *target, int value, size_t bytes)
{
    API(RUNTIME, cudaMemset_v3020, NULL);
    memset(target, value, bytes);
    enqueue(NULL, 1000, (struct activity){CUPTI_ACTIVITY_KIND_MEMSET, .bytes = bytes});
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
    API(RUNTIME, cudaStreamSynchronize_v3020, NULL);
    return (cudaError_t)cuStreamSynchronize(stream);
}

cudaError_t cudaDeviceSynchronize(void)
{
    API(RUNTIME, cudaDeviceSynchronize_v3020, NULL);
    uint64_t until = 0;
    for (int i = 0; i < stream_count; i++)
        until = later(until, streams[i].free_at);
    synchronize(until, NULL, CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE, 0);
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    API(RUNTIME, cudaEventRecord_v3020, NULL);
    *event = (struct CUevent_st){later(resolved(stream)->free_at, double_now()), correlation + 1000};
    report((struct activity){CUPTI_ACTIVITY_KIND_CUDA_EVENT, .recording = event->recording},
           resolved(stream));
    return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
    API(RUNTIME, cudaEventSynchronize_v3020, NULL);
    synchronize(event->at, NULL, CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_EVENT_SYNCHRONIZE, event->recording);
    return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags)
{
    API(RUNTIME, cudaStreamWaitEvent_v3020, &flags);
    resolved(stream)->free_at = later(resolved(stream)->free_at, event->at);
    synchronize(0, resolved(stream), CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_WAIT_EVENT, event->recording);
    return cudaSuccess;
}

#define UNUSED __attribute__((unused))
cudaError_t cudaMalloc(void **at, size_t bytes) { return allocate(at, bytes, CU_MEMORYTYPE_DEVICE, 0); }
cudaError_t cudaMallocHost(void **at, size_t bytes) { return allocate(at, bytes, CU_MEMORYTYPE_HOST, 0); }
cudaError_t cudaHostAlloc(void **at, size_t bytes, unsigned flags UNUSED)
{
    return cudaMallocHost(at, bytes);
}
cudaError_t cudaMallocManaged(void **at, size_t bytes, unsigned flags UNUSED)
{
    return allocate(at, bytes, CU_MEMORYTYPE_DEVICE, 1);
}
cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags UNUSED)
{
    *stream = &streams[stream_count++];
    return cudaSuccess;
}
cudaError_t cudaEventCreate(cudaEvent_t *event)
{
    *event = calloc(1, sizeof **event);
    return cudaSuccess;
}
cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t first, cudaEvent_t second)
{
    *milliseconds = (float)(second->at - first->at) * 1e-6f;
    return cudaSuccess;
}
cudaError_t cudaGetDeviceCount(int *count)
{
    *count = 1;
    return (cudaError_t)cuInit(0);
}
cudaError_t cudaSetDevice(int device) { return device ? cudaErrorInvalidDevice : cudaSuccess; }
cudaError_t cudaGetLastError(void) { return cudaSuccess; }
const char *cudaGetErrorString(cudaError_t error UNUSED) { return "an error"; }

/* What the code that nvcc generates calls. */
static _Thread_local void *launch_stream;
void **__cudaRegisterFatBinary(void *binary) { return binary; }
void __cudaRegisterFatBinaryEnd(void) {}
void __cudaUnregisterFatBinary(void) {}
char __cudaInitModule(void) { return 0; }
void __cudaRegisterFunction(void **binary UNUSED, const void *stub, const char *name)
{
    kernels[kernel_count].stub = stub;
    kernels[kernel_count++].name = name;
}
unsigned __cudaPushCallConfiguration(dim3 grid UNUSED, dim3 block UNUSED, size_t shared UNUSED, void *stream)
{
    launch_stream = stream;
    return 0;
}
int __cudaPopCallConfiguration(dim3 *grid UNUSED, dim3 *block UNUSED, size_t *shared UNUSED, void **stream)
{
    *stream = launch_stream;
    return 0;
}
int __cudaGetKernel(const char **kernel, const void *stub)
{
    for (int i = 0; i < kernel_count; i++)
        if (kernels[i].stub == stub)
            *kernel = kernels[i].name;
    return 0;
}
int __cudaLaunchKernel(const char *kernel, dim3 grid UNUSED, dim3 block UNUSED, void **arguments,
                       size_t shared UNUSED, cudaStream_t stream)
{
    double_launch(kernel, arguments, stream);
    return 0;
}
