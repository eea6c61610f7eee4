/* MPI_Pcontrol. Messages are matched by their order, so those passed over in a pause are still counted. */
#pragma once

#include "pmpi/abi.h"
#include "trace/call.h"

/* Level 0 pauses the whole process; any other resumes it. */
void pause_set_level(struct call *call, int level);
/* Counts an operation that is posted during a pause, if its peer and tag are known. */
void pause_count(struct call *call, const struct operation *operation);
/* Takes back the count of a message that was cancelled or refused in the same pause. */
void pause_uncount(const struct operation *operation);
/* Counts one whose peer or tag only its status tells. */
void pause_count_wildcard(struct call *call, const struct operation *operation, struct status status);
