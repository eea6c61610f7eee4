/* Records a process's CUDA work through CUPTI, from the moment that the driver starts. */
#pragma once

#include "core/base.h"
#include "gpu/cuda/cupti_abi.h"

typedef void buffer_wanted(uint8_t **buffer, size_t *size, size_t *most_records);
typedef void buffer_filled(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used);
typedef void call_seen(void *unused, int domain, uint32_t id, const struct callback_data *data);

/* Each is cuptiNAME, and returns 0 for success. */
extern struct cupti {
    int (*GetVersion)(uint32_t *);
    int (*Subscribe)(void **, call_seen *, void *);
    int (*SetThreadIdType)(int);
    int (*EnableCallback)(uint32_t, void *, int, uint32_t);
    int (*GetCallbackName)(int, uint32_t, const char **);
    int (*GetTimestamp)(uint64_t *);
    int (*ActivityRegisterCallbacks)(buffer_wanted *, buffer_filled *);
    int (*ActivityEnable)(int);
    int (*ActivityGetNextRecord)(uint8_t *, size_t, void **);
    int (*ActivityGetNumDroppedRecords)(void *, uint32_t, size_t *);
    int (*ActivityFlushAll)(uint32_t);
    /* These may be NULL: older releases lack them. */
    int (*ActivityEnableAllSyncRecords)(uint8_t);
    int (*ActivityEnableDriverApi)(uint32_t, uint8_t);
    int (*ActivityEnableRuntimeApi)(uint32_t, uint8_t);
    uint32_t version;
} cupti;

/* The driver calls this in the library that CUDA_INJECTION64_PATH names. */
EXPORT int InitializeInjection(void);

/* Fills in `cupti`. Returns NULL, or what is wrong and what to do about it. */
const char *cupti_load(void);

buffer_wanted activities_provide;
buffer_filled activities_take;
extern _Atomic uint64_t launches_reported, kernels_reported, records_dropped;

call_seen callbacks_handle;
void callbacks_enable(void *subscriber);
bool callbacks_count_as_launch(int domain, uint32_t id);
extern _Atomic uint64_t launches_made;
