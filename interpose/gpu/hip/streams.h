/* Numbers for the lanes that work runs on. Many of HIP's streams share one of HSA's queues. */
#pragma once

#include "gpu/backend.h"

/* This thread's device, which its default streams belong to. */
void hip_streams_set_device(uint32_t device);
/* Sets the record's context and stream from a hipStream_t. `per_thread`: of a function whose default stream
 * is the thread's own. */
void hip_stream_of(struct gpu_record *record, word stream, bool per_thread);

/* For work that came by way of no stream, as UCX's and OpenMP's does. */
uint32_t hip_stream_for_queue(uint64_t queue);
/* The same for a copy, once it has ended. Copies that ran side by side get different lanes. */
uint32_t hip_stream_for_engine(uint64_t start, uint64_t end);

/* The correlation of the call that last recorded an event, or 0. */
uint32_t hip_event_recording(word event);
void hip_event_recorded(word event, uint32_t correlation);
