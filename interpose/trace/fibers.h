/* User-level threads, such as those of Argobots, that switch while one is inside an MPI call.
 *
 * The call that is left behind keeps its `struct thread`, and so its file and scratch memory. The kernel's
 * thread goes on with another, and takes the first back when that call returns, wherever it then runs. */
#pragma once

#include "trace/call.h"

/* For a call that begins while this thread seems to be inside another. True if it is nested in that one, or
 * cannot be recorded for another reason. */
bool fibers_is_nested(struct caller caller);
/* For a call that returns, and is not this thread's open one. False if it was taken for abandoned. */
bool fibers_resume(struct call *call);
/* Lets go of this thread's state if its open call has moved to another thread. */
void fibers_notice_move(void);
/* As the kernel's thread ends. */
void fibers_leave(void);
