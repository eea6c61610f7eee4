/* The part of HIP that the stand-in has, with HIP's own signatures and numbers. */
#pragma once

#include <stddef.h>

typedef enum { hipSuccess, hipErrorInvalidValue, hipErrorOutOfMemory, hipErrorNoDevice = 100 } hipError_t;
typedef enum {
    hipMemcpyHostToHost,
    hipMemcpyHostToDevice,
    hipMemcpyDeviceToHost,
    hipMemcpyDeviceToDevice,
    hipMemcpyDefault
} hipMemcpyKind;
typedef enum {
    hipMemoryTypeUnregistered,
    hipMemoryTypeHost,
    hipMemoryTypeDevice,
    hipMemoryTypeManaged
} hipMemoryType;
typedef struct ihipStream_t *hipStream_t;
typedef struct ihipEvent_t *hipEvent_t;
typedef struct {
    unsigned x, y, z;
} dim3;
typedef struct {
    hipMemoryType type;
    int device;
    void *devicePointer, *hostPointer;
    int isManaged;
    unsigned allocationFlags;
} hipPointerAttribute_t;

#define hipStreamNonBlocking 1
#define hipStreamPerThread ((hipStream_t)2)

#ifdef __cplusplus
extern "C" {
#endif
const char *hipGetErrorString(hipError_t error);
hipError_t hipGetLastError(void);
hipError_t hipPeekAtLastError(void);
hipError_t hipRuntimeGetVersion(int *version);
hipError_t hipGetDeviceCount(int *count);
hipError_t hipDeviceGetName(char *name, int length, int device);
hipError_t hipSetDevice(int device);
hipError_t hipMalloc(void **memory, size_t bytes);
hipError_t hipHostMalloc(void **memory, size_t bytes, unsigned flags);
hipError_t hipMallocManaged(void **memory, size_t bytes, unsigned flags);
hipError_t hipFree(void *memory);
hipError_t hipHostFree(void *memory);
hipError_t hipPointerGetAttributes(hipPointerAttribute_t *attributes, const void *pointer);
hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned flags);
hipError_t hipEventCreate(hipEvent_t *event);
hipError_t hipEventElapsedTime(float *milliseconds, hipEvent_t start, hipEvent_t stop);
hipError_t hipLaunchKernel(const void *function, dim3 blocks, dim3 threads, void **arguments, size_t shared,
                           hipStream_t stream);
hipError_t hipMemcpy(void *target, const void *source, size_t bytes, hipMemcpyKind kind);
hipError_t hipMemcpyAsync(void *target, const void *source, size_t bytes, hipMemcpyKind kind,
                          hipStream_t stream);
hipError_t hipMemset(void *target, int value, size_t bytes);
hipError_t hipMemsetD32Async(void *target, int value, size_t count, hipStream_t stream);
hipError_t hipStreamWriteValue32(hipStream_t stream, void *target, unsigned value, unsigned flags);
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream);
hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags);
hipError_t hipEventSynchronize(hipEvent_t event);
hipError_t hipStreamSynchronize(hipStream_t stream);
hipError_t hipStreamSynchronize_spt(hipStream_t stream);
hipError_t hipDeviceSynchronize(void);

#ifdef __cplusplus
}

template <class T> hipError_t hipMalloc(T **memory, size_t bytes)
{
    return hipMalloc((void **)memory, bytes);
}
template <class T> hipError_t hipHostMalloc(T **memory, size_t bytes)
{
    return hipHostMalloc((void **)memory, bytes, 0);
}

/* A kernel's body is compiled, and never run: hip.c knows kernels by name. */
#define __global__
static const dim3 blockIdx = {}, threadIdx = {};

template <class... Parameters> struct Launch {
    void (*kernel)(Parameters...);
    hipStream_t stream;

    void operator()(Parameters... values) const
    {
        void *arguments[] = {&values..., nullptr};
        hipLaunchKernel((const void *)kernel, {1, 2, 3}, {4, 5, 6}, arguments, 7, stream);
    }
};

/* What the stand-in's hipcc makes of kernel<<<blocks, threads, shared, stream>>>. */
template <class... Parameters>
Launch<Parameters...> configured(void (*kernel)(Parameters...), int, int, int, hipStream_t stream)
{
    return {kernel, stream};
}
#endif
