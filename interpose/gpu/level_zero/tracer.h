/* A tracer in the loader's tracing layer, which reads the program's calls and changes none. */
#pragma once

#include <stdbool.h>

/* Once, after the loader has started. */
bool tracer_start(void);
