#include "core/settings.h"

#include <stdlib.h>
#include <string.h>

struct settings settings;

static uint64_t number(const char *name, int base, uint64_t otherwise)
{
    const char *text = getenv(name);
    return text && *text ? strtoull(text, NULL, base) : otherwise;
}

void settings_read(void)
{
    const char *folder = getenv("OVERLAPTRACE_DIR"), *watch = getenv("OVERLAPTRACE_WATCH");
    const char *sampling = getenv("OVERLAPTRACE_SAMPLING"), *replaces = getenv("OVERLAPTRACE_REPLACES");
    const char *gpu = getenv("OVERLAPTRACE_GPU");
    settings = (struct settings){
        .folder = folder && *folder ? strdup(folder) : NULL,
        .run = number("OVERLAPTRACE_RUN", 16, 0),
        .watch = !watch                   ? WATCH_READ
                 : !strcmp(watch, "off")  ? WATCH_OFF
                 : !strcmp(watch, "mark") ? WATCH_MARK
                                          : WATCH_READ,
        .watch_every_ns = number("OVERLAPTRACE_WATCH_EVERY_NS", 10, 0),
        .sampling = !sampling                  ? SAMPLING_AUTO
                    : !strcmp(sampling, "off") ? SAMPLING_OFF
                    : !strcmp(sampling, "on")  ? SAMPLING_ON
                                               : SAMPLING_AUTO,
        .max_bytes = number("OVERLAPTRACE_MAX_BYTES", 10, UINT64_MAX),
        .replaces = replaces && *replaces ? strdup(replaces) : NULL,
        .gpu_off = gpu && strstr(gpu, "off"),
        .gpu_unused = gpu && strstr(gpu, "unused"),
        .calibrate = number("OVERLAPTRACE_CALIBRATE", 10, 0),
        .experiment = number("OVERLAPTRACE_EXPERIMENT", 10, 0),
        .plain_writes = number("OVERLAPTRACE_PLAIN_WRITES", 10, 0),
    };
}
