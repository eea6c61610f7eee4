/* `run --calibrate`: the only messages that the recorder ever sends. They travel on a communicator of
 * their own, inside MPI_Init and MPI_Finalize, so they stay out of the program's figures. */
#pragma once

#include "trace/call.h"

/* Ping-pongs between hosts, for their clocks, and timed exchanges within and between hosts. */
void calibrate_at_start(struct call *call);
/* Ping-pongs again, for the clocks' drift. */
void calibrate_at_end(struct call *call);
