/* The memory that Level Zero has handed out. Its own query knows only one context's. */
#pragma once

#include "core/base.h"
#include "trace/format.h"

void allocations_add(word context, word address, uint64_t bytes, enum memory_kind kind);
void allocations_remove(word address);
void allocations_remove_all(word context);
enum memory_kind allocations_kind(word address);
