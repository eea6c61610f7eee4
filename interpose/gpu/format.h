/* The layout of a process's GPU file. overlaptrace/read/gpu_file.py mirrors it. */
#pragma once

#include <stdint.h>

#define GPU_MAGIC "OVLGPU\r\n"
enum { GPU_FORMAT_VERSION = 2, GPU_TEXT_BYTES = 48 };

/* In `small` of every record but a text. Each has its own clock, correlations, contexts and streams. */
enum gpu_source { SOURCE_CUDA, SOURCE_OPENCL, SOURCE_LEVEL_ZERO, SOURCE_HIP, GPU_SOURCES };

enum gpu_kind {
    GPU_UNWRITTEN,
    GPU_HEADER,  /* text: the magic; name: the version */
    GPU_TEXT,    /* part of text number `name`: `small` bytes from offset `correlation`; flags: the last */
    GPU_STARTED, /* the source is recording; first: its version; flags: its clock is CLOCK_MONOTONIC */
    GPU_PROBLEM, /* name: why the GPU's work is not being recorded */
    GPU_CLOCK,   /* first: the profiler's clock, read between start and end on CLOCK_MONOTONIC */
    GPU_DROPPED, /* first: how many records the profiler lost */
    /* On the profiler's clock. `other` is a second correlation that the launch may go by. */
    GPU_KERNEL, /* flags: KERNEL_ON_CPU */
    GPU_COPY,   /* first: bytes; flags: the direction */
    GPU_MEMSET, /* first: bytes */
    GPU_CALL,   /* name: the function; other: the thread */
    /* More about the call with this correlation. */
    GPU_CALLER,      /* flags: made inside MPI; name: its site; first, second: a copy's source and target */
    GPU_SYNC,        /* its stream; first: the recording of an event that it awaits */
    GPU_EVENT,       /* its stream; first: the recording of an event that it makes */
    GPU_RANGE_BEGIN, /* start: on CLOCK_MONOTONIC; first: the range's number; name; other: the thread */
    GPU_RANGE_END,
    GPU_MPI_ENDED, /* everything up to the end of MPI has been written */
    /* A call that the recorder timed itself, on CLOCK_MONOTONIC. flags: its kind; name: the function; other:
     * the thread; first, second: a copy's source and target. Of a wait for an event, first is the correlation
     * of the call that made the event. */
    GPU_HOST_CALL,
};

/* Those from CALL_DEVICE_SYNC on hold the thread until work is done. */
enum gpu_call_kind {
    CALL_LAUNCH,
    CALL_GRAPH_LAUNCH,
    CALL_COPY,
    CALL_MEMSET,
    CALL_EVENT_RECORD,
    CALL_STREAM_WAIT,
    CALL_DEVICE_SYNC,
    CALL_STREAM_SYNC,
    CALL_EVENT_SYNC,
    CALL_BLOCKING_COPY,
    CALL_IN_MPI = 0x80, /* added to any of them */
};

enum { KERNEL_ON_CPU = 1 }; /* the device is the host's own cores */
enum gpu_direction { COPY_UNKNOWN, COPY_TO_DEVICE, COPY_TO_HOST, COPY_ON_DEVICES, COPY_ON_HOST };

#define GPU_NO_STREAM UINT32_MAX
/* A site's text is frames, from the innermost out, each with a language, path, position and one more field.
 */
#define GPU_NEXT_FIELD "\x1f"
#define GPU_NEXT_FRAME "\x1e"

/* Each record has its own checksum, so damage costs only the records that it touches. */
struct gpu_record {
    uint8_t kind, flags;
    uint16_t small;
    uint32_t checksum, correlation, name;
    union {
        struct {
            union {
                uint32_t device;
                uint32_t site; /* of a GPU_HOST_CALL */
            };
            uint32_t context, stream, other;
            uint64_t start, end, first, second;
        };
        char text[GPU_TEXT_BYTES];
    };
};
_Static_assert(sizeof(struct gpu_record) == 64, "records have a fixed size");
