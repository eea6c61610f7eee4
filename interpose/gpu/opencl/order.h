/* What orders the work: syncs, markers, barriers and wait lists. */
#pragma once

#include "gpu/opencl/layer.h"

/* Writes an enqueue that has just succeeded, after a wait for each event in its list. */
void order_enqueued(const struct binding *called, const word *arguments, struct gpu_record call);
/* The correlation of the latest call that held its thread until work was done. */
uint32_t order_latest_sync(void);

handler order_finish, order_wait, order_user_event, order_marker, order_old_marker, order_old_wait;
