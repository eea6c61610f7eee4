/* The program's own changes to its pages. A buffer that was readable must be checked again after one. */
#pragma once

#include "core/base.h"

/* Grows before and after each mprotect, pkey_mprotect and munmap that goes through the dynamic linker. */
INTERNAL extern _Atomic uint64_t page_changes;
