/* The device's times for each command, from its event, on CLOCK_MONOTONIC. */
#pragma once

#include "gpu/opencl/layer.h"

/* Takes over a reference to the event, and writes `work` once that is complete. `asked_ns` is when the call
 * that has just enqueued it began. */
void timing_follow(const struct loader *loader, word event, struct gpu_record work, uint64_t asked_ns);
void timing_collect(bool last);
/* At exit: writes the work that is still pending, with no times. */
void timing_end(void);

/* Leaves that reference out of the count. */
handler timing_event_info;
