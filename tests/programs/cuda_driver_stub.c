/* The three calls that `doctor` makes of libcuda. With -DBROKEN, the driver crashes as it starts. */
#include <stdlib.h>

int cuDriverGetVersion(int *version) { return *version = 12040, 0; }

int cuDeviceGetCount(int *count) { return *count = 4, 0; }

int cuInit(unsigned flags)
{
#ifdef BROKEN
    abort();
#endif
    return (int)flags;
}
