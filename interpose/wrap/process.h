/* The recording of a process: it starts with MPI, and ends when the world and every session have ended. */
#pragma once

#include "functions.h"
#include "trace/call.h"

/* Asked of each call made while nothing is recorded. True once `function` has started the recording. */
bool process_wakes_for(enum function function);

/* After MPI_Init and MPI_Init_thread, and after MPI_Session_init. Both run inside the call's time. */
void process_world_started(struct call *call);
void process_session_started(struct call *call, word session_at);

void process_world_ending(struct call *call);
/* After MPI_Finalize or MPI_Session_finalize has been recorded. */
void process_ended_one(struct call *call);
