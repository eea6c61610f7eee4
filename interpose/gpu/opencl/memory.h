/* The addresses that OpenCL has handed out: SVM, Intel's USM, and what is mapped. */
#pragma once

#include "gpu/opencl/layer.h"

struct mapping {
    word address, bytes;
    enum memory_kind kind;
    bool is_written;
};

void memory_mapped(struct mapping mapping);
/* All zero if there was none. */
struct mapping memory_unmapped(word address);

/* MEMORY_HOST for any other address. */
enum memory_kind memory_kind_in_opencl(word address);

handler memory_allocate, memory_free, memory_free_in_turn;
