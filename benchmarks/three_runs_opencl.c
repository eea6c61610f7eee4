/* The three-run experiment with the work on an OpenCL device: communication alone, work alone, and both.
 *
 *     three_runs_opencl MODE DEVICE STYLE BYTES ROUNDS STEPS
 *
 * MODE    blocks      prints the three median times, each from a block of its own
 *         both        only runs "both", for tracing
 * DEVICE  computes    the kernel is ROUNDS operations, which on a CPU device take a core
 *         sleeps      it is a native kernel that sleeps for ROUNDS ns, and so takes none, like a GPU's
 * STYLE   wait        pack, map, post, launch, Waitall, sync
 *         nap         the same, but Tests with naps between them in place of the Waitall
 *         deferred    the same, but the sync comes before the Waitall
 *         early-sync  pack, launch, a sync of each queue, map, post, Waitall
 *         staged      as wait, but a read before the launch and a write after the sync in place of the maps
 *         read-beside the same, but the launch comes before the read, on another queue
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <mpi.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { COMMUNICATION = 1, WORK = 2, BOTH = 3, WARM_UP = 4, NAP_NS = 200000 };

static const char *source =
    "kernel void pack(global long *face, long value) { face[get_global_id(0) * 512] = value; }\n"
    "kernel void interior(global float *cell, long rounds) {\n"
    "    float x = *cell;\n"
    "    for (long i = 0; i < rounds; i++)\n"
    "        x = x * 0.999f + 0.001f;\n"
    "    *cell = x;\n"
    "}\n";

static const char *style;
static int rank, size, sleeps;
static size_t bytes;
static cl_long rounds, stamp;
static cl_command_queue halo, inner;
static cl_kernel pack, interior;
static cl_mem outgoing, incoming, cell;
static void *staged[2];

static int is(const char *name) { return !strcmp(style, name); }

static void check(cl_int error)
{
    if (error)
        fprintf(stderr, "OpenCL error %d\n", error), MPI_Abort(MPI_COMM_WORLD, 1);
}

static void sleep_for(void *ns)
{
    nanosleep(&(struct timespec){*(cl_long *)ns / 1000000000, *(cl_long *)ns % 1000000000}, NULL);
}

static void launch(cl_command_queue queue, cl_kernel kernel, cl_mem memory, cl_long value, size_t items)
{
    check(clSetKernelArg(kernel, 0, sizeof memory, &memory));
    check(clSetKernelArg(kernel, 1, sizeof value, &value));
    check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL));
}

static void launch_work(int parts)
{
    if (parts & WORK && sleeps)
        check(clEnqueueNativeKernel(inner, sleep_for, &rounds, sizeof rounds, 0, NULL, NULL, 0, NULL, NULL));
    else if (parts & WORK)
        launch(inner, interior, cell, rounds, 1);
    check(clFlush(inner));
}

static void *map(cl_mem buffer, cl_map_flags flags)
{
    return clEnqueueMapBuffer(halo, buffer, CL_TRUE, flags, 0, bytes, 0, NULL, NULL, NULL);
}

static void wait_for(MPI_Request *requests)
{
    MPI_Status statuses[2];
    for (int done = !is("nap"); !done && !MPI_Testall(2, requests, &done, statuses) && !done;)
        sleep_for(&(cl_long){NAP_NS});
    if (!is("nap"))
        MPI_Waitall(2, requests, statuses);
}

static double step(int parts)
{
    const int stages = is("staged") || is("read-beside"), is_early = is("early-sync") || is("read-beside");
    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    void *sent = staged[0], *received = staged[1];
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    launch(halo, pack, outgoing, ++stamp, bytes / 4096);
    if (is("early-sync"))
        launch_work(parts);
    check(clFinish(halo));
    if (is("early-sync"))
        check(clFinish(inner));
    if (is("read-beside"))
        launch_work(parts);
    if (parts & COMMUNICATION) {
        if (stages)
            check(clEnqueueReadBuffer(halo, outgoing, CL_TRUE, 0, bytes, sent, 0, NULL, NULL));
        else
            sent = map(outgoing, CL_MAP_READ), received = map(incoming, CL_MAP_WRITE_INVALIDATE_REGION);
        MPI_Irecv(received, (int)bytes, MPI_BYTE, (rank + size - 1) % size, 0, MPI_COMM_WORLD, &requests[0]);
        MPI_Isend(sent, (int)bytes, MPI_BYTE, (rank + 1) % size, 0, MPI_COMM_WORLD, &requests[1]);
    }
    if (!is_early)
        launch_work(parts);
    if (is("deferred"))
        check(clFinish(inner));
    if (parts & COMMUNICATION)
        wait_for(requests);
    check(clFinish(inner));
    if (parts & COMMUNICATION && stages)
        check(clEnqueueWriteBuffer(halo, incoming, CL_TRUE, 0, bytes, received, 0, NULL, NULL));
    else if (parts & COMMUNICATION) {
        check(clEnqueueUnmapMemObject(halo, outgoing, sent, 0, NULL, NULL));
        check(clEnqueueUnmapMemObject(halo, incoming, received, 0, NULL, NULL));
    }
    check(clFinish(halo));
    return MPI_Wtime() - start;
}

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void print_median(int parts, int steps)
{
    double *times = calloc((size_t)steps, sizeof *times);
    for (int number = -WARM_UP; number < steps; number++)
        times[number < 0 ? 0 : number] = step(parts);
    MPI_Allreduce(MPI_IN_PLACE, times, steps, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    qsort(times, (size_t)steps, sizeof *times, by_value);
    if (rank == 0)
        printf("%.9f\n", times[steps / 2] / size);
    free(times);
}

static void set_up(void)
{
    cl_platform_id platform;
    cl_device_id device;
    check(clGetPlatformIDs(1, &platform, NULL));
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    halo = clCreateCommandQueue(context, device, 0, NULL);
    inner = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    check(clBuildProgram(program, 1, &device, NULL, NULL, NULL));
    pack = clCreateKernel(program, "pack", NULL);
    interior = clCreateKernel(program, "interior", NULL);
    outgoing = clCreateBuffer(context, CL_MEM_ALLOC_HOST_PTR, bytes, NULL, NULL);
    incoming = clCreateBuffer(context, CL_MEM_ALLOC_HOST_PTR, bytes, NULL, NULL);
    cell = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof(float), &(float){0}, NULL);
    staged[0] = calloc(bytes, 1), staged[1] = calloc(bytes, 1);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc != 7)
        MPI_Abort(MPI_COMM_WORLD, 2);
    sleeps = !strcmp(argv[2], "sleeps");
    style = argv[3];
    bytes = (size_t)atol(argv[4]);
    rounds = atol(argv[5]);
    set_up();
    for (int parts = COMMUNICATION; parts <= BOTH && strcmp(argv[1], "both"); parts++)
        print_median(parts, atoi(argv[6]));
    for (int number = atoi(argv[6]); number > 0 && !strcmp(argv[1], "both"); number--)
        step(BOTH);
    return MPI_Finalize();
}
