/* All of liboverlaptrace-rocm.so. Once this name is visible, ROCm's runtimes load rocprofiler-sdk, and abort
 * if they cannot. So the recorder does not export it, and loads this library only after the SDK. */
#include "gpu/hip/sdk.h"

#pragma weak overlaptrace_rocprofiler_configure

EXPORT struct sdk_tool *rocprofiler_configure(uint32_t version, const char *version_text, uint32_t priority,
                                              void *client)
{
    (void)version, (void)version_text, (void)priority, (void)client;
    return overlaptrace_rocprofiler_configure ? overlaptrace_rocprofiler_configure() : NULL;
}
