/* What the recorder uses of Intel's PTI, 0.13 to 1.x. Later releases make the records longer. */
#pragma once

#include "core/base.h"

enum { VIEW_KERNEL = 1, VIEW_COPY = 8, VIEW_FILL = 9, VIEW_PEER_COPY = 10 };
enum { PTI_PAGEABLE, PTI_HOST, PTI_DEVICE, PTI_SHARED };

struct pti_version {
    uint32_t major, minor, patch;
};

struct pti_times {
    uint64_t append, start, end, submit;
};

struct pti_kernel {
    uint32_t kind;
    word queue, context;
    const char *name, *source_file;
    uint64_t source_line, operation;
    uint32_t correlation, thread;
    char device[32];
    struct pti_times times;
};

/* How every record of a copy or a fill ends. */
struct pti_transfer {
    uint64_t operation;
    uint32_t correlation, thread;
    struct pti_times times;
    uint64_t bytes;
};

struct pti_copy {
    uint32_t kind, route, source_memory, target_memory;
    word queue, context;
    const char *name;
    union {
        struct {
            char device[32];
            struct pti_transfer transfer;
        };
        struct {
            char devices[64];
            struct pti_transfer peer_transfer;
        };
    };
};

struct pti_fill {
    uint32_t kind, memory;
    word queue, context;
    const char *name;
    char device[32];
    struct pti_transfer transfer;
};
