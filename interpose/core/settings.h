/* The recorder's settings. overlaptrace/record/settings.py writes them into the environment. */
#pragma once

#include "core/base.h"

enum watch_mode { WATCH_OFF, WATCH_READ, WATCH_MARK };
enum sampling_mode { SAMPLING_OFF, SAMPLING_AUTO, SAMPLING_ON };

extern struct settings {
    const char *folder;          /* OVERLAPTRACE_DIR; without it nothing is recorded */
    uint64_t run;                /* OVERLAPTRACE_RUN, in hexadecimal: shared by the ranks of one launch */
    bool gpu_off, gpu_unused;    /* OVERLAPTRACE_GPU; under either, no back end records */
    enum watch_mode watch;       /* OVERLAPTRACE_WATCH */
    uint64_t watch_every_ns;     /* OVERLAPTRACE_WATCH_EVERY_NS; 0 for no sampler thread */
    enum sampling_mode sampling; /* OVERLAPTRACE_SAMPLING */
    uint64_t max_bytes;          /* OVERLAPTRACE_MAX_BYTES, for all files of one rank */
    char *replaces;              /* OVERLAPTRACE_REPLACES: files in the folder, parted by slashes */
    bool calibrate;              /* OVERLAPTRACE_CALIBRATE */
    bool experiment;             /* OVERLAPTRACE_EXPERIMENT */
    bool plain_writes;           /* OVERLAPTRACE_PLAIN_WRITES: never write through a mapping */
} settings;

void settings_read(void);
