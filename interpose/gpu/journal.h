/* The process's one GPU file. Any thread may add records, before MPI starts or after it ends, and a timer
 * writes them out. The file is removed at exit if the process never started MPI. */
#pragma once

#include "core/base.h"
#include "gpu/format.h"

/* False if this process is not being traced. */
bool journal_open(void);
bool journal_is_open(void);
/* False too once recording has stopped, and in a forked child. */
bool journal_is_recording(void);

void journal_put(struct gpu_record record);
/* The number of a text, which is written the first time. 0 if it could not be. */
uint32_t journal_text(const char *text);

/* Asked at each turn for the records that a source holds; with `last`, for all of them. */
typedef void collector(enum gpu_source source, bool last);
void journal_collect_from(enum gpu_source source, collector *ask);
void journal_flush(bool last);
/* From now on a full disk or --max-size ends only this file, since the rank's trace is whole. */
void journal_mpi_ended(void);
