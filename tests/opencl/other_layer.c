/* A user's layer. It counts the calls that ask for an event, and gives PoCL Intel's USM by way of SVM. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>

#include <stdio.h>
#include <string.h>

static cl_icd_dispatch own, next;

static cl_int fill(cl_command_queue queue, cl_mem buffer, const void *pattern, size_t length, size_t offset,
                   size_t size, cl_uint waits, const cl_event *list, cl_event *event)
{
    printf("the layer saw a fill with %s event\n", event ? "an" : "no");
    return next.clEnqueueFillBuffer(queue, buffer, pattern, length, offset, size, waits, list, event);
}

static cl_int device_info(cl_device_id device, cl_device_info asked, size_t room, void *answer, size_t *size)
{
    if (asked != CL_DEVICE_EXTENSIONS || !answer)
        return next.clGetDeviceInfo(device, asked, room, answer, size);
    snprintf(answer, room, "cl_intel_unified_shared_memory");
    return CL_SUCCESS;
}

static void *on_host(cl_context context, const void *properties, size_t size, cl_uint alignment,
                     cl_int *error)
{
    (void)properties, (void)error;
    return next.clSVMAlloc(context, CL_MEM_READ_WRITE, size, alignment);
}

static void *on_device(cl_context context, cl_device_id device, const void *properties, size_t size,
                       cl_uint alignment, cl_int *error)
{
    return device ? on_host(context, properties, size, alignment, error) : NULL;
}

static void *extension(cl_platform_id platform, const char *name)
{
    if (!strcmp(name, "clHostMemAllocINTEL"))
        return on_host;
    if (!strcmp(name, "clDeviceMemAllocINTEL") || !strcmp(name, "clSharedMemAllocINTEL"))
        return on_device;
    /* PoCL's own, from the table at the start of each of its objects. */
    if (!strcmp(name, "clEnqueueMemcpyINTEL"))
        return (*(cl_icd_dispatch **)platform)->clEnqueueSVMMemcpy;
    return next.clGetExtensionFunctionAddressForPlatform(platform, name);
}

cl_int clGetLayerInfo(cl_layer_info asked, size_t room, void *answer, size_t *size)
{
    (void)room, (void)size;
    if (asked != CL_LAYER_API_VERSION)
        return CL_INVALID_VALUE;
    *(cl_layer_api_version *)answer = CL_LAYER_API_VERSION_100;
    return CL_SUCCESS;
}

cl_int clInitLayerWithProperties(cl_uint slots, const cl_icd_dispatch *target, cl_uint *slots_out,
                                 const cl_icd_dispatch **out, const void *properties)
{
    (void)slots, (void)properties;
    next = *target;
    own = (cl_icd_dispatch){.clEnqueueFillBuffer = fill,
                            .clGetDeviceInfo = device_info,
                            .clGetExtensionFunctionAddressForPlatform = extension};
    *slots_out = sizeof own / sizeof(void *);
    *out = &own;
    return CL_SUCCESS;
}

/* This call goes to any preloaded library that exports the name. */
cl_int clInitLayer(cl_uint slots, const cl_icd_dispatch *target, cl_uint *slots_out,
                   const cl_icd_dispatch **out)
{
    return clInitLayerWithProperties(slots, target, slots_out, out, NULL);
}
