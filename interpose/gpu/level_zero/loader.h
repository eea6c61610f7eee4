/* The program's libze_loader, and catching the moment when it starts. */
#pragma once

#include <stdbool.h>

/* True if one is loaded that has not been watched or missed. */
bool loader_is_new(void);
/* `started` is then called after each zeInit or zeInitDrivers that succeeds, before that returns. */
void loader_watch(void (*started)(void));
/* False if there is no loader, or it may have started unseen. */
bool loader_is_watched(void);
/* Keeps it from being unloaded. */
bool loader_hold(void);
/* Of a loader that is held. NULL if it is too old to have the function. */
void *loader_function(const char *name);
