/* Another user of rocprofiler-sdk. */
#include <stdio.h>

void *rocprofiler_configure(void)
{
    puts("other:configured");
    return NULL;
}
