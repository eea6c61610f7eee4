/* User-level threads, such as those of Argobots, that switch while one is inside an MPI call.
 *
 * The call that is left behind keeps its `struct thread`, and so its file and scratch memory. The kernel's
 * thread goes on with another, and takes the first back when that call returns, wherever it then runs. */
#pragma once

#include "trace/call.h"

/* True once any thread has switched inside a call. */
INTERNAL extern atomic_bool fibers_seen;

/* On the stack of the kernel's thread that asks. */
bool is_on_own_stack(const char *address);

/* Suspends this thread's open call, and gives it other state. False if that stopped the recording. */
bool fibers_switch_away(void);
/* For a call that returns, and is not this thread's open one. False if it was taken for abandoned. */
bool fibers_resume(struct call *call);
/* Lets go of this thread's state if its open call has moved to another thread. */
void fibers_notice_move(void);
/* As the kernel's thread ends. */
void fibers_leave(void);
