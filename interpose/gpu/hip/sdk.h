/* Loads rocprofiler-sdk and becomes one of its tools. It calls back for everything, so it holds no records.
 */
#pragma once

#include "gpu/hip/abi.h"

INTERNAL extern struct sdk {
    uint32_t version;
    int (*get_version)(uint32_t *major, uint32_t *minor, uint32_t *patch);
    int (*get_timestamp)(uint64_t *time);
    int (*create_context)(uint64_t *context);
    int (*start_context)(uint64_t context);
    int (*configure_callback_tracing_service)(uint64_t context, int kind, const int32_t *operations,
                                              size_t count, void (*callback)(void), void *data);
    int (*iterate_callback_tracing_kind_operations)(int kind, int (*visit)(int, int32_t, void *), void *data);
    int (*query_callback_tracing_kind_operation_name)(int kind, int32_t operation, const char **name,
                                                      uint64_t *length);
    int (*query_available_agents)(int version, int (*take)(int, const struct sdk_agent **, size_t, void *),
                                  size_t agent_bytes, void *data);
} sdk;

/* Makes the SDK and the tool visible, if there is an SDK to use. `registry` is an address in
 * rocprofiler-register, which is about to look for them. */
void sdk_offer(const void *registry);
/* Once they have been offered: why nothing is being recorded, or NULL. */
const char *sdk_problem(void);

EXPORT struct sdk_tool *overlaptrace_rocprofiler_configure(void);
