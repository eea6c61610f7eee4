/* Records what every thread of the process did between MPI's start and its end: whether it ran, slept or
 * lacked a core, and in which code. A sleeping thread of the recorder's own collects that. */
#pragma once

#include "threads/history.h"

struct log;

/* Whether the kernel reports on the threads. If not, those that call MPI report on themselves. */
extern atomic_bool threads_are_sampled;
/* The thread that started MPI; 0 while nothing is collected. */
extern atomic_int threads_main_tid;

void threads_start(struct log *log);
void threads_end(void);

/* For writing to the threads file. False, with nothing held, once the collection has ended. */
bool threads_lock(void);
void threads_unlock(void);
