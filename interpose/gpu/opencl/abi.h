/* What the layer needs of OpenCL's headers. tests/opencl/test_abi.py compares it with them. */
#pragma once

#include <stdint.h>

/* clang-format off */
#define OPENCL_CONSTANTS(X) \
    X(INVALID_VALUE, -30) X(PROFILING_INFO_NOT_AVAILABLE, -7) X(COMPLETE, 0) X(LAYER_API_VERSION, 0x4240) \
    X(LAYER_NAME, 0x4241) X(LAYER_API_VERSION_100, 100) X(QUEUE_DEVICE, 0x1091) X(QUEUE_PROPERTIES, 0x1093) \
    X(QUEUE_PROPERTIES_ARRAY, 0x1098) X(DEVICE_TYPE, 0x1000) X(DEVICE_TYPE_CPU, 2) \
    X(QUEUE_PROFILING_ENABLE, 2) X(QUEUE_ON_DEVICE, 4) X(MEM_FLAGS, 0x1101) X(MEM_ALLOC_HOST_PTR, 1 << 4) \
    X(MEM_SVM_FINE_GRAIN_BUFFER, 1 << 10) X(MAP_READ, 1) X(MAP_WRITE_INVALIDATE_REGION, 4) \
    X(IMAGE_ELEMENT_SIZE, 0x1111) X(KERNEL_FUNCTION_NAME, 0x1190) X(EVENT_COMMAND_QUEUE, 0x11d0) \
    X(EVENT_REFERENCE_COUNT, 0x11d2) X(PROFILING_COMMAND_QUEUED, 0x1280) X(PROFILING_COMMAND_START, 0x1282) \
    X(PROFILING_COMMAND_END, 0x1283)
/* clang-format on */

#define OPENCL_CONSTANT(name, value) OPENCL_##name = value,
enum { OPENCL_CONSTANTS(OPENCL_CONSTANT) };

/* The length of OpenCL 3.0's dispatch table, and the slot of a function that lies outside it. */
enum { DISPATCH_SLOTS = 149, EXTENSION = -1 };

/* What the layer itself calls: the name and the slot. */
/* clang-format off */
#define OPENCL_SERVICES(X) \
    X(clGetDeviceInfo, 3) X(clGetCommandQueueInfo, 12) X(clGetMemObjectInfo, 20) X(clGetImageInfo, 21) \
    X(clGetKernelInfo, 39) X(clGetEventInfo, 42) X(clRetainEvent, 43) X(clReleaseEvent, 44) \
    X(clGetEventProfilingInfo, 45) X(clSetEventCallback, 81)
/* clang-format on */

/* The places of a function's arguments. The first has none of these roles, so 0 means that there is none. */
struct places {
    uint8_t waits; /* the length of the wait list, which the list and the event follow */
    uint8_t blocking, bytes, region, image, kernel, flags;
    uint8_t source, target; /* pointers to all of the bytes */
};

/* What the layer stands in for: the name, the slot, the handler, and the rest of a struct opencl_function. */
#define OPENCL_FUNCTIONS(X)                                                                                  \
    X(clGetPlatformIDs, 0, pass_on, )                                                                        \
    X(clGetDeviceIDs, 2, pass_on, )                                                                          \
    X(clCreateContext, 4, pass_on, )                                                                         \
    X(clCreateContextFromType, 5, pass_on, )                                                                 \
    X(clGetExtensionFunctionAddress, 65, look_up, )                                                          \
    X(clGetExtensionFunctionAddressForPlatform, 107, look_up_for_platform, )                                 \
    X(clCreateCommandQueue, 9, queue_create, )                                                               \
    X(clCreateCommandQueueWithProperties, 123, queue_create_with_list, )                                     \
    X(clCreateCommandQueueWithPropertiesKHR, EXTENSION, queue_create_with_list, )                            \
    X(clGetCommandQueueInfo, 12, queue_info, )                                                               \
    X(clGetEventProfilingInfo, 45, queue_profiling_info, )                                                   \
    X(clGetEventInfo, 42, timing_event_info, )                                                               \
    X(clFinish, 47, order_finish, )                                                                          \
    X(clWaitForEvents, 41, order_wait, )                                                                     \
    X(clCreateUserEvent, 84, order_user_event, )                                                             \
    X(clEnqueueMarker, 62, order_old_marker, )                                                               \
    X(clEnqueueWaitForEvents, 63, order_old_wait, )                                                          \
    X(clEnqueueMarkerWithWaitList, 105, order_marker, .at = {.waits = 1})                                    \
    X(clEnqueueBarrierWithWaitList, 106, order_marker, .at = {.waits = 1})                                   \
    X(clEnqueueMemAdviseINTEL, EXTENSION, order_marker, .at = {.waits = 4})                                  \
    X(clEnqueueNDRangeKernel, 59, work_kernel, .at = {.waits = 6, .kernel = 1})                              \
    X(clEnqueueTask, 60, work_kernel, .at = {.waits = 2, .kernel = 1})                                       \
    X(clEnqueueNativeKernel, 61, work_kernel, .at = {.waits = 7})                                            \
    X(clEnqueueReadBuffer, 48, work_copy, .direction = COPY_TO_HOST,                                         \
      .at = {.waits = 6, .blocking = 2, .bytes = 4, .target = 5})                                            \
    X(clEnqueueWriteBuffer, 49, work_copy, .direction = COPY_TO_DEVICE,                                      \
      .at = {.waits = 6, .blocking = 2, .bytes = 4, .source = 5})                                            \
    X(clEnqueueCopyBuffer, 50, work_copy, .direction = COPY_ON_DEVICES, .at = {.waits = 6, .bytes = 5})      \
    X(clEnqueueReadBufferRect, 86, work_copy, .direction = COPY_TO_HOST,                                     \
      .at = {.waits = 11, .blocking = 2, .region = 5})                                                       \
    X(clEnqueueWriteBufferRect, 87, work_copy, .direction = COPY_TO_DEVICE,                                  \
      .at = {.waits = 11, .blocking = 2, .region = 5})                                                       \
    X(clEnqueueCopyBufferRect, 88, work_copy, .direction = COPY_ON_DEVICES,                                  \
      .at = {.waits = 10, .region = 5})                                                                      \
    X(clEnqueueReadImage, 51, work_copy, .direction = COPY_TO_HOST,                                          \
      .at = {.waits = 8, .blocking = 2, .region = 4, .image = 1})                                            \
    X(clEnqueueWriteImage, 52, work_copy, .direction = COPY_TO_DEVICE,                                       \
      .at = {.waits = 8, .blocking = 2, .region = 4, .image = 1})                                            \
    X(clEnqueueCopyImage, 53, work_copy, .direction = COPY_ON_DEVICES,                                       \
      .at = {.waits = 6, .region = 5, .image = 1})                                                           \
    X(clEnqueueCopyImageToBuffer, 54, work_copy, .direction = COPY_ON_DEVICES,                               \
      .at = {.waits = 6, .region = 4, .image = 1})                                                           \
    X(clEnqueueCopyBufferToImage, 55, work_copy, .direction = COPY_ON_DEVICES,                               \
      .at = {.waits = 6, .region = 5, .image = 2})                                                           \
    X(clEnqueueSVMMemcpy, 129, work_copy,                                                                    \
      .at = {.waits = 5, .blocking = 1, .bytes = 4, .source = 3, .target = 2})                               \
    X(clEnqueueMemcpyINTEL, EXTENSION, work_copy,                                                            \
      .at = {.waits = 5, .blocking = 1, .bytes = 4, .source = 3, .target = 2})                               \
    X(clEnqueueMigrateMemObjects, 104, work_copy, .at = {.waits = 4})                                        \
    X(clEnqueueSVMMigrateMem, 139, work_copy, .at = {.waits = 5})                                            \
    X(clEnqueueMigrateMemINTEL, EXTENSION, work_copy, .at = {.waits = 4, .bytes = 2})                        \
    X(clEnqueueFillBuffer, 102, work_fill, .at = {.waits = 6, .bytes = 5})                                   \
    X(clEnqueueFillImage, 103, work_fill, .at = {.waits = 5, .region = 4, .image = 1})                       \
    X(clEnqueueSVMMemFill, 130, work_fill, .at = {.waits = 5, .bytes = 4})                                   \
    X(clEnqueueMemFillINTEL, EXTENSION, work_fill, .at = {.waits = 5, .bytes = 4})                           \
    X(clEnqueueMemsetINTEL, EXTENSION, work_fill, .at = {.waits = 4, .bytes = 3})                            \
    X(clEnqueueMapBuffer, 56, work_map, .at = {.waits = 6, .blocking = 2, .bytes = 5, .flags = 3})           \
    X(clEnqueueMapImage, 57, work_map,                                                                       \
      .at = {.waits = 8, .blocking = 2, .region = 5, .image = 1, .flags = 3})                                \
    X(clEnqueueSVMMap, 131, work_map,                                                                        \
      .at = {.waits = 5, .blocking = 1, .bytes = 4, .flags = 2, .target = 3})                                \
    X(clEnqueueUnmapMemObject, 58, work_unmap, .at = {.waits = 3, .source = 2})                              \
    X(clEnqueueSVMUnmap, 132, work_unmap, .at = {.waits = 2, .source = 1})                                   \
    X(clSVMAlloc, 126, memory_allocate, .at = {.bytes = 2, .flags = 1})                                      \
    X(clHostMemAllocINTEL, EXTENSION, memory_allocate, .memory = MEMORY_PINNED, .at = {.bytes = 2})          \
    X(clDeviceMemAllocINTEL, EXTENSION, memory_allocate, .memory = MEMORY_DEVICE, .at = {.bytes = 3})        \
    X(clSharedMemAllocINTEL, EXTENSION, memory_allocate, .memory = MEMORY_MANAGED, .at = {.bytes = 3})       \
    X(clSVMAllocARM, EXTENSION, memory_allocate, .at = {.bytes = 2, .flags = 1})                             \
    X(clSVMFree, 127, memory_free, )                                                                         \
    X(clSVMFreeARM, EXTENSION, memory_free, )                                                                \
    X(clMemFreeINTEL, EXTENSION, memory_free, )                                                              \
    X(clMemBlockingFreeINTEL, EXTENSION, memory_free, )                                                      \
    X(clEnqueueSVMFree, 128, memory_free_in_turn, .at = {.waits = 5})
