/* Asking whether a request is done, with no effect that the program could see. MPI_Request_get_status is
 * meant for that, but since MPICH 4.2 it makes a persistent request inactive, so that the program's Wait gets
 * an empty status. In all of MPICH's kin it also calls the error handler, which the Wait then calls again. */
#pragma once

#include "core/base.h"

struct log;

void peek_start(void);
/* False if this MPI has no safe way. The trace then says so, once. */
bool may_peek(struct log *log, bool at_persistent);
/* Open MPI 5 takes a started send's partitions for done if it makes progress before they are marked ready,
 * and then delivers stale data or hangs. `leaves_some` is true if others are ready, and so go unheld. */
bool may_progress_before_ready(struct log *log, bool leaves_some);
void peek_note_error_handler(void);
/* Drives progress too. A request that has failed is done. */
bool peek_is_done(word handle, bool is_persistent);
