/* A stand-in for rocprofiler-register. Like it, it aborts if it sees a tool and cannot find the SDK. */
#include "double.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int rocprofiler_register_library_api_table(const char *name, void *import, uint32_t version, void **tables,
                                           uint64_t count, void *identifier)
{
    (void)import, (void)identifier;
    const char *tools = getenv("ROCP_TOOL_LIBRARIES");
    if (!(tools && *tools) && !dlsym(RTLD_DEFAULT, "rocprofiler_configure"))
        return 1;
    if (!dlsym(RTLD_DEFAULT, "rocprofiler_set_api_table"))
        dlopen("librocprofiler-sdk.so", RTLD_LAZY | RTLD_GLOBAL);
    int (*set_table)(const char *, uint64_t, uint64_t, void **, uint64_t) =
        dlsym(RTLD_DEFAULT, "rocprofiler_set_api_table");
    if (!set_table) {
        fputs("rocprofiler_set_api_table not found\n", stderr);
        abort();
    }
    return set_table(name, version, 0, tables, count);
}
