/* Times the recorder's own wrappers on this machine, around stubs for MPI's functions. MPI sees none of
 * these calls, and their records go to memory that is then freed. */
#pragma once

#include "trace/overhead.h"

/* Once MPI has started, and before the program can have a request. Zeros if it fails. */
struct prices measure_overhead(void);
