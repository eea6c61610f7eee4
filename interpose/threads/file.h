/* The process's threads file: a header, then 40-byte records. overlaptrace/read/threads_file.py mirrors it.
 * Times are nanoseconds of CLOCK_MONOTONIC.
 *
 * Callers hold the collector's lock. */
#pragma once

#include "core/base.h"

enum thread_state { STATE_RUNNING, STATE_ASLEEP, STATE_QUEUED, STATE_JOINING };
enum { STATES_OF_A_SPAN = STATE_QUEUED + 1 };

/* A slot numbers a thread, and passes on when it ends. Each comment gives the values. */
enum threads_kind {
    THREADS_HEADER = 1, /* the process; flags: sampled; slot: the version */
    THREADS_SPAN,       /* from `time`, how long the thread ran, slept and lacked a core, in that order */
    THREADS_SAMPLE,     /* module, offset in it, and the CPU time that it stands for */
    THREADS_UNSAMPLED,  /* from `time`: a length, and the CPU time of the threads that have no samples */
    THREADS_LOOK,       /* the time and state of the look before; flags: the main thread's state */
    THREADS_MODULE,     /* its number, from 1, and the length of its text */
    THREADS_TEXT,       /* 39 bytes of the module's path, a NUL and its build ID */
    THREADS_END,        /* written as MPI ends */
};
enum { THREADS_VERSION = 1 };

struct threads_record {
    uint8_t kind, flags;
    uint16_t slot;
    uint32_t tid;
    uint64_t time, values[3];
};
_Static_assert(sizeof(struct threads_record) == 40, "the record's size is part of the format");

void threads_file_begin(bool sampled);
void threads_file_put(struct threads_record record);
/* The number of the module that holds this address, from 1, and the address within it. 0 for none. */
uint32_t threads_file_module(word address, uint64_t *offset);
/* Call it before a batch of those: a library may have been unloaded since the last. */
void threads_file_check_modules(void);
void threads_file_flush(void);
