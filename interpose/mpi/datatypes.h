/* The sizes of datatypes, cached for each thread until any datatype is freed. */
#pragma once

#include "trace/call.h"

/* MPI is not asked about a type when the count is 0, since it may then be junk. */
uint64_t datatype_bytes(struct call *call, word datatype, int64_t count);
/* Where the watched words of such a buffer lie, or NULL. Valid until the thread's next look-up. */
const struct layout *datatype_layout(struct call *call, word datatype, int64_t count);
/* Before a datatype is freed, since MPI may reuse its handle at once. */
void datatypes_forget(void);
