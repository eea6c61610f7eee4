/* A host-only program that lists OpenCL's devices, as hwloc does for it. */
#define CL_TARGET_OPENCL_VERSION 120
#include "../gpu/touching.h"

#include <CL/cl.h>

int main(int argc, char **argv)
{
    cl_platform_id platform;
    cl_uint devices;
    MPI_Init(&argc, &argv);
    if (clGetPlatformIDs(1, &platform, NULL) ||
        clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, NULL, &devices))
        return 1;
    receive_untouched(anonymous(), 0);
    return MPI_Finalize();
}
