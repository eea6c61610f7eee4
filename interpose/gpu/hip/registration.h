/* ROCm's runtimes announce themselves to rocprofiler-register as they start. The recorder stands between, so
 * it acts only in a process that uses them, by what that host has, and needs nothing in the environment. */
#pragma once

#include "core/base.h"

/* Whether any runtime has announced itself. Those of ROCm before 6.1 do not, nor do all builds of later ones.
 */
extern atomic_bool rocm_has_registered;
/* The handle of HIP's library once HIP has started; until then NULL. */
extern void *_Atomic started_hip;
