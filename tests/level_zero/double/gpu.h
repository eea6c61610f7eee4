/* Short ways to use Level Zero, for the test programs and the stand-in MPI. Each of them has its own context.
 */
#pragma once

#include "double.h"

#include <stdbool.h>
#include <string.h>

static ze_context_handle_t context;
static ze_device_handle_t devices[2];
static ze_event_pool_handle_t pool;

/* Events have no timestamps, as in MPICH. */
static inline void open_gpu(bool by_init_drivers)
{
    uint32_t one = 1, two = 2;
    ze_driver_handle_t driver;
    if (by_init_drivers)
        CHECK(zeInitDrivers(&one, &driver, &(struct init_drivers_desc){0x20021, NULL, 1}));
    else
        CHECK(zeInit(0) || zeDriverGet(&one, &driver));
    CHECK(zeDeviceGet(driver, &two, devices));
    CHECK(zeContextCreate(driver, &(ze_context_desc_t){0}, &context));
    CHECK(zeEventPoolCreate(context,
                            &(ze_event_pool_desc_t){.flags = ZE_EVENT_POOL_FLAG_HOST_VISIBLE, .count = 64}, 0,
                            NULL, &pool));
}

static inline ze_event_handle_t new_event(void)
{
    ze_event_handle_t event;
    CHECK(zeEventCreate(pool, &(ze_event_desc_t){0}, &event));
    return event;
}

static inline void *device_memory(int device, size_t bytes)
{
    void *memory;
    CHECK(zeMemAllocDevice(context, &(ze_device_mem_alloc_desc_t){0}, bytes, 0, devices[device], &memory));
    return memory;
}

/* As MPI maps a buffer of its peer's. */
static inline void *peers_memory(size_t bytes)
{
    void *memory;
    ze_ipc_mem_handle_t handle = {0};
    memcpy(handle.data, &bytes, sizeof bytes);
    CHECK(zeMemOpenIpcHandle(context, devices[1], handle, 0, &memory));
    return memory;
}

/* An immediate list, or a regular one with its queue. */
struct stream {
    ze_command_list_handle_t list;
    ze_command_queue_handle_t queue;
};

static inline struct stream new_stream(int device, bool is_immediate)
{
    struct stream made = {0};
    ze_command_queue_desc_t description = {.mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS};
    if (is_immediate)
        CHECK(zeCommandListCreateImmediate(context, devices[device], &description, &made.list));
    else
        CHECK(zeCommandListCreate(context, devices[device], &(ze_command_list_desc_t){0}, &made.list) ||
              zeCommandQueueCreate(context, devices[device], &description, &made.queue));
    return made;
}

static inline void submit(struct stream stream)
{
    if (stream.queue)
        CHECK(zeCommandListClose(stream.list) ||
              zeCommandQueueExecuteCommandLists(stream.queue, 1, &stream.list, NULL));
}

static inline void launch(struct stream stream, const char *name, uint32_t microseconds,
                          ze_event_handle_t signal)
{
    ze_module_handle_t module;
    ze_kernel_handle_t kernel;
    CHECK(zeModuleCreate(context, devices[0], &(ze_module_desc_t){0}, &module, NULL));
    CHECK(zeKernelCreate(module, &(ze_kernel_desc_t){.pKernelName = name}, &kernel));
    CHECK(zeCommandListAppendLaunchKernel(stream.list, kernel, &(ze_group_count_t){microseconds, 1, 1},
                                          signal, 0, NULL));
}
