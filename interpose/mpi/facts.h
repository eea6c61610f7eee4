/* What a report needs to know about the process besides its calls. */
#pragma once

#include "trace/log.h"

void facts_of_process(struct log *log);
/* Once MPI has started. */
void facts_of_mpi(struct log *log);

/* How long this thread has so far been ready to run with no CPU to run on. */
void fact_of_starvation(struct log *log, const char *moment);
