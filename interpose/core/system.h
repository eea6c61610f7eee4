/* Small services from the operating system. */
#pragma once

#include "core/base.h"

#include <pthread.h>

/* Reads up to size - 1 bytes and ends them with a NUL. A file that cannot be read is empty. */
size_t read_small_file(const char *path, char *text, size_t size);

/* One line on standard error. Of the ranks that share a host, only the first says it. */
void warn_once(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The threads that this one makes are MPI's or the recorder's, not the program's. */
extern _Thread_local bool makes_foreign_threads;

/* Starts a thread that receives none of the program's signals. */
bool create_quiet_thread(pthread_t *thread, void *(*run)(void *), void *argument);
/* The same, detached. */
bool start_quiet_thread(void *(*run)(void *));

bool variable_has(const char *name, const char *part);
