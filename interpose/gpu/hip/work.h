/* Records kernels and copies. The SDK tells of each on the thread that enqueues it, where its call is known,
 * and again on HSA's own thread when it has ended. In between, `kept` holds the record. */
#pragma once

#include "gpu/hip/abi.h"

extern atomic_bool hip_work_was_seen;
extern _Atomic uint64_t hip_work_in_flight;

void hip_work_name_kernel(struct sdk_event event);
void hip_work_dispatch(struct sdk_event event, void **kept);
void hip_work_copy(struct sdk_event event, void **kept);
