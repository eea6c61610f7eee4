/* What the stand-ins for ROCm's libraries tell each other. ROCM is the major version that they are built as.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Agents: the CPU, then two GPUs. */
enum { CPU = 700, FIRST_GPU, GPUS = 2 };
enum { PHASE_NONE, PHASE_ENTER, PHASE_EXIT };
enum { HOST_TO_HOST = 1, HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE };

/* A kernel, or with `kernel` 0 a copy by an engine. Times are on CLOCK_BOOTTIME, as the SDK's are. */
struct work {
    uint64_t kernel, agent, source_agent, start, end, bytes;
    const void *source, *target;
    uint64_t user_data[2]; /* for each tool */
    struct work *next;
};

/* The SDK fills in the tables that the runtimes register. */
struct hsa_table {
    void (*loaded)(uint64_t kernel, const char *name);
    void (*enqueued)(struct work *), (*ended)(struct work *);
    void (*drain)(void); /* HSA's own */
};

struct hip_table {
    void (*called)(const char *function, int phase, const void *arguments, size_t size);
};

int rocprofiler_register_library_api_table(const char *name, void *import, uint32_t version, void **tables,
                                           uint64_t count, void *identifier);

int hsa_init(void);
uint64_t double_now(void);
void double_sleep_until(uint64_t time);
uint64_t double_load_kernel(const char *name);
void double_submit(struct work work);

/* `type` is a hipMemoryType, or BY_HSA for a device's memory that HIP does not know. */
enum { BY_HSA = -1 };
void *double_allocate(size_t bytes, int type);
int double_type_of(const void *address);
/* The host cannot touch a device's memory. Its bytes are here instead. */
void *double_bytes_at(const void *address);
/* A copy made with HSA alone, as UCX makes them. Returns when it will end. */
uint64_t double_hsa_copy(void *target, const void *source, size_t bytes);
