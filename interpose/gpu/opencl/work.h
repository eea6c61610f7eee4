/* The commands that give a device something to do. */
#pragma once

#include "gpu/opencl/layer.h"

handler work_kernel, work_copy, work_fill, work_map, work_unmap;
