/* What the stand-in for the CUDA driver tells the stand-in for CUPTI, and what tests may ask of it. */
#pragma once

#include <cupti.h>
#include <stdint.h>

/* One call of the runtime or the driver, from its entry to its exit. */
struct api_call {
    CUpti_CallbackDomain domain;
    CUpti_CallbackId id;
    const char *name;
    const void *parameters;
    uint32_t correlation;
    uint64_t start;
};

/* Something that a stream runs or waits for. Times are on CLOCK_REALTIME, as CUPTI's are. */
struct activity {
    CUpti_ActivityKind kind;
    uint32_t correlation, stream;
    uint64_t start, end, bytes, recording;
    int type; /* of a copy or a sync */
    const char *name;
};

struct observer {
    void (*enter)(const struct api_call *);
    void (*leave)(const struct api_call *);
    void (*report)(const struct activity *);
};

extern const struct observer *double_observer;
uint64_t double_now(void);
/* Kernels are known by name: "interior" runs for 10 ns a round, and "pack" and "unpack" do their work. */
void double_launch(const char *name, void **arguments, cudaStream_t stream);
