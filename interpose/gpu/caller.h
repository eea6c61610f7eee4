/* The place in the program that is calling the GPU's runtime. */
#pragma once

#include "core/base.h"

/* The number of a text with its frames, or 0. */
uint32_t caller_site(void);
