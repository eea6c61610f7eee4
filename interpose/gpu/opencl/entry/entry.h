#pragma once

#include <stdint.h>

/* The recorder's table of DISPATCH_SLOTS functions for the loader that holds `caller`, or NULL. */
void *const *overlaptrace_opencl_layer(const void *caller, uint32_t slots, void *const *next);
