/* Calls that would pass a preloaded library by: those found by dlsym on MPI's own handle, and those of a
 * library opened with RTLD_DEEPBIND. The recorder points the symbols of the loaded MPI at its wrappers, so
 * that any later look-up finds those, and mends the references that were filled in before. */
#pragma once

#include "pmpi/library.h"

/* Does so now if an MPI is loaded, and otherwise as soon as one is. */
void redirect_start(void);
/* As each library is initialised. */
void redirect_notice_load(void);
/* The function whose symbol now leads to this wrapper instead, or NULL. */
void *redirect_original(enum prefix prefix, enum function function);
/* False if the library at this address could not be changed. */
bool redirect_covers(const void *address);
