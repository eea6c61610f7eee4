/* The end of all recording in a process, after a failure. */
#pragma once

#include "trace/format.h"

/* An enum stop_reason. */
INTERNAL extern _Atomic uint8_t recording_stopped;

/* For good. It says why once. The caller holds no lock of a spool. */
void recording_stop(enum stop_reason reason, int error);
/* calloc, except that a failure also stops the recording. */
void *allocate(size_t bytes);
