/* What HIP and HSA say of memory. Neither is started by asking. */
#pragma once

#include "trace/format.h"

enum memory_kind hip_memory_kind(word address);
