/* Records the calls of HIP, and tells the work that they enqueue what it is part of. */
#pragma once

#include "gpu/backend.h"
#include "gpu/hip/abi.h"

struct hip_call {
    struct gpu_record record;
    enum gpu_direction direction;
    /* HIP may split a copy or a memset. `bytes` is 0 if the parameters do not say. */
    uint64_t bytes, bytes_enqueued;
};

extern atomic_bool hip_has_launched;

/* The SDK's numbers of the functions to be told of. Returns their count. */
size_t hip_calls_choose(const int32_t **operations);
void hip_calls_handle(struct sdk_event event);
/* The launch, copy or memset that this thread is in, or NULL. */
struct hip_call *hip_call_that_enqueues(void);
