/* The halo exchange on an OpenCL device: overlapped, serialized by a sync, or staged through the host.
 *
 * Each step packs its faces, runs an interior kernel, and exchanges the faces with the next rank.
 *   overlapped   MPI works on mapped buffers while the interior runs
 *   serialized   a clFinish that is meant for the pack waits for the interior too: early-sync
 *   host-staged  the faces are read to the host before the interior, and written back after: host-staging
 *
 * A CPU device, such as PoCL, takes the cores that MPI needs. With fewer than two a rank, the interior
 * is therefore a native kernel that sleeps, and so leaves the host alone as a GPU's kernel does.
 *
 *     mpicc -g -O2 halo_opencl.c -o halo_opencl -lOpenCL
 *     overlaptrace run -- mpiexec -n 2 ./halo_opencl --variant serialized
 */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <mpi.h>

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const char usage[] =
    "usage: halo_opencl [options]\n"
    "  --variant V   overlapped, serialized or host-staged (serialized)\n"
    "  --interior I  computes or sleeps (sleeps on a CPU device that has no core to spare)\n"
    "  --bytes N     size of the message to the next rank (16777216)\n"
    "  --steps N     (20)\n"
    "  --work-ms N   length of the interior kernel (40)\n";

static const char *source =
    "#define EACH(i, count) for (int i = get_global_id(0) * count, end = i + count; i < end; i++)\n"
    "kernel void pack(global int *faces, int value, int count) { EACH(i, count) faces[i] = value; }\n"
    "kernel void interior(global float *cells, long rounds) {\n"
    "    float x = cells[get_global_id(0)];\n"
    "    for (long i = 0; i < rounds; i++)\n"
    "        x = x * 0.999f + 0.001f;\n"
    "    cells[get_global_id(0)] = x;\n"
    "}\n"
    "kernel void unpack(global const int *faces, int expected, int count, global int *wrong) {\n"
    "    int differs = 0;\n"
    "    EACH(i, count) differs |= faces[i] ^ expected;\n"
    "    if (differs)\n"
    "        *wrong = 1;\n"
    "}\n";

/* One small group, so that the interior kernel leaves room on the device for the others. */
static const size_t CELLS = 16;
enum { MOST = 64, TRIALS = 3 };

static struct {
    const char *variant, *interior;
    long bytes, steps, work_ms;
} options = {"serialized", NULL, 16 << 20, 20, 40};

static int rank, size, local_rank, local_size, on_cpu, sleeps;
static cl_int status;
static cl_context context;
static cl_command_queue halo, inner;
static cl_kernel pack, interior, unpack;

static void check(cl_int error)
{
    if (error != CL_SUCCESS) {
        fprintf(stderr, "halo_opencl: OpenCL error %d\n", error);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static int is(const char *variant) { return !strcmp(options.variant, variant); }

/* The ranks of a host take its GPUs in turn, or with none its other devices. */
static cl_device_id own_device(void)
{
    cl_platform_id platforms[MOST];
    cl_device_id devices[MOST];
    cl_uint platform_count = 0, count;
    clGetPlatformIDs(MOST, platforms, &platform_count);
    for (int any = 0; any < 2; any++)
        for (cl_uint i = 0; i < platform_count && i < MOST; i++)
            if (!clGetDeviceIDs(platforms[i], any ? CL_DEVICE_TYPE_ALL : CL_DEVICE_TYPE_GPU, MOST, devices,
                                &count))
                return devices[local_rank % (count < MOST ? count : MOST)];
    fputs("halo_opencl: this host has no OpenCL device\n", stderr);
    MPI_Abort(MPI_COMM_WORLD, 1);
    return NULL;
}

static int lacks_cores(cl_device_id device)
{
    cl_device_exec_capabilities runs;
    check(clGetDeviceInfo(device, CL_DEVICE_EXECUTION_CAPABILITIES, sizeof runs, &runs, NULL));
    cpu_set_t cores = {0};
    sched_getaffinity(0, sizeof cores, &cores);
    return on_cpu && runs & CL_EXEC_NATIVE_KERNEL && CPU_COUNT(&cores) < 2 * local_size;
}

static void set_up(void)
{
    MPI_Comm node;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &local_rank);
    MPI_Comm_size(node, &local_size);
    MPI_Comm_free(&node);
    cl_device_id device = own_device();
    cl_device_type type;
    check(clGetDeviceInfo(device, CL_DEVICE_TYPE, sizeof type, &type, NULL));
    on_cpu = (type & CL_DEVICE_TYPE_CPU) != 0;
    sleeps = options.interior ? !strcmp(options.interior, "sleeps") : lacks_cores(device);
    context = clCreateContext(NULL, 1, &device, NULL, NULL, &status), check(status);
    halo = clCreateCommandQueue(context, device, 0, &status), check(status);
    inner = clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, &status), check(status);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
    check(status);
    check(clBuildProgram(program, 1, &device, NULL, NULL, NULL));
    pack = clCreateKernel(program, "pack", &status), check(status);
    interior = clCreateKernel(program, "interior", &status), check(status);
    unpack = clCreateKernel(program, "unpack", &status), check(status);
}

static cl_mem zeroed_buffer(size_t bytes, cl_mem_flags flags)
{
    cl_mem buffer = clCreateBuffer(context, flags, bytes, NULL, &status);
    check(status);
    check(clEnqueueFillBuffer(halo, buffer, &(cl_int){0}, sizeof(cl_int), 0, bytes, 0, NULL, NULL));
    return buffer;
}

static void launch_on_faces(cl_kernel kernel, cl_mem faces, cl_int value)
{
    /* On a CPU, one item does it all, so that a rank takes one core. */
    const cl_int values = (cl_int)(options.bytes / 4), each = on_cpu ? values : 1;
    const size_t items = (size_t)(values / each);
    check(clSetKernelArg(kernel, 0, sizeof faces, &faces));
    check(clSetKernelArg(kernel, 1, sizeof value, &value));
    check(clSetKernelArg(kernel, 2, sizeof each, &each));
    check(clEnqueueNDRangeKernel(halo, kernel, 1, NULL, &items, NULL, 0, NULL, NULL));
}

static void sleep_for(void *ms)
{
    nanosleep(&(struct timespec){*(long *)ms / 1000, *(long *)ms % 1000 * 1000000}, NULL);
}

static cl_event launch_interior(cl_long rounds)
{
    cl_event event;
    check(clSetKernelArg(interior, 1, sizeof rounds, &rounds));
    if (sleeps)
        check(clEnqueueNativeKernel(inner, sleep_for, &options.work_ms, sizeof(long), 0, NULL, NULL, 0, NULL,
                                    &event));
    else
        check(clEnqueueNDRangeKernel(inner, interior, 1, NULL, &CELLS, &CELLS, 0, NULL, &event));
    check(clFlush(inner));
    /* Even to fall asleep, the kernel needs a core first. */
    for (cl_int state = CL_QUEUED; sleeps && state > CL_RUNNING; usleep(50))
        check(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL));
    return event;
}

static double finish_ms(cl_event event)
{
    cl_ulong start, end;
    check(clWaitForEvents(1, &event));
    check(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL));
    check(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL));
    check(clReleaseEvent(event));
    return (double)(end - start) * 1e-6;
}

/* The work is a fixed count of operations. */
static cl_long rounds_for(long milliseconds)
{
    const cl_long trial = 50000;
    double least = 1e9;
    for (int repeat = 0; repeat < TRIALS; repeat++) {
        double took = finish_ms(launch_interior(trial));
        least = took < least ? took : least;
    }
    MPI_Allreduce(MPI_IN_PLACE, &least, 1, MPI_DOUBLE, MPI_MIN, MPI_COMM_WORLD);
    return (cl_long)((double)milliseconds / least * (double)trial);
}

static void *map(cl_mem buffer, cl_map_flags flags)
{
    void *memory =
        clEnqueueMapBuffer(halo, buffer, CL_TRUE, flags, 0, (size_t)options.bytes, 0, NULL, NULL, &status);
    check(status);
    return memory;
}

static void exchange(void *sent, void *received)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(received, (int)options.bytes, MPI_BYTE, (rank + size - 1) % size, 0, MPI_COMM_WORLD,
              &requests[0]);
    MPI_Isend(sent, (int)options.bytes, MPI_BYTE, (rank + 1) % size, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Waitall(2, requests, statuses);
}

/* Returns whether any received value was wrong, and adds up the interior kernels' times. */
static int run(double *interior_ms)
{
    const size_t bytes = (size_t)options.bytes;
    const int staged = is("host-staged");
    const cl_mem_flags shared = staged ? 0 : CL_MEM_ALLOC_HOST_PTR;
    cl_mem outgoing = zeroed_buffer(bytes, shared), incoming = zeroed_buffer(bytes, shared);
    cl_mem cells = zeroed_buffer(CELLS * sizeof(cl_float), 0), wrong = zeroed_buffer(sizeof(cl_int), 0);
    void *sent = staged ? calloc(bytes, 1) : NULL, *received = staged ? calloc(bytes, 1) : NULL;
    check(staged && !(sent && received) ? CL_OUT_OF_HOST_MEMORY : CL_SUCCESS);
    check(clSetKernelArg(interior, 0, sizeof cells, &cells));
    check(clSetKernelArg(unpack, 3, sizeof wrong, &wrong));
    /* A first launch may compile the kernel. */
    launch_on_faces(pack, outgoing, 0);
    launch_on_faces(unpack, incoming, 0);
    check(clFinish(halo));
    const cl_long rounds = rounds_for(options.work_ms);

    for (long step = 0; step < options.steps; step++) {
        const cl_int stamp = (cl_int)(step % 1000 + 1) << 20;
        cl_event done = NULL;
        launch_on_faces(pack, outgoing, stamp + rank);
        if (is("serialized")) {
            done = launch_interior(rounds);
            check(clFinish(halo));
            check(clFinish(inner)); /* the faces do not need it */
        }
        if (staged)
            check(clEnqueueReadBuffer(halo, outgoing, CL_TRUE, 0, bytes, sent, 0, NULL, NULL));
        else
            sent = map(outgoing, CL_MAP_READ), received = map(incoming, CL_MAP_WRITE_INVALIDATE_REGION);
        if (!done)
            done = launch_interior(rounds);

        exchange(sent, received);
        *interior_ms += finish_ms(done);

        if (staged)
            check(clEnqueueWriteBuffer(halo, incoming, CL_TRUE, 0, bytes, received, 0, NULL, NULL));
        else {
            check(clEnqueueUnmapMemObject(halo, outgoing, sent, 0, NULL, NULL));
            check(clEnqueueUnmapMemObject(halo, incoming, received, 0, NULL, NULL));
        }
        launch_on_faces(unpack, incoming, stamp + (rank + size - 1) % size);
        check(clFinish(halo));
    }

    cl_int any_wrong;
    check(clEnqueueReadBuffer(halo, wrong, CL_TRUE, 0, sizeof any_wrong, &any_wrong, 0, NULL, NULL));
    return any_wrong;
}

static int parse(int argc, char **argv)
{
    for (int i = 1; i + 1 < argc; i += 2) {
        char *rest = NULL;
        if (!strcmp(argv[i], "--variant"))
            options.variant = argv[i + 1];
        else if (!strcmp(argv[i], "--interior") &&
                 (!strcmp(argv[i + 1], "computes") || !strcmp(argv[i + 1], "sleeps")))
            options.interior = argv[i + 1];
        else if (!strcmp(argv[i], "--bytes"))
            options.bytes = strtol(argv[i + 1], &rest, 10) / 4 * 4;
        else if (!strcmp(argv[i], "--steps"))
            options.steps = strtol(argv[i + 1], &rest, 10);
        else if (!strcmp(argv[i], "--work-ms"))
            options.work_ms = strtol(argv[i + 1], &rest, 10);
        else
            return 0;
        if (rest && *rest)
            return 0;
    }
    return argc % 2 && (is("overlapped") || is("serialized") || is("host-staged")) && options.bytes >= 4 &&
           options.bytes <= INT_MAX && options.steps >= 1 && options.work_ms >= 0;
}

int main(int argc, char **argv)
{
    int code;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (parse(argc, argv)) {
        double interior_ms = 0;
        set_up();
        code = run(&interior_ms);
        MPI_Allreduce(MPI_IN_PLACE, &code, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
        if (rank == 0)
            printf("halo_opencl: %ld steps on %d ranks, %s; rank 0's interior %s for %.3f ms by its events\n",
                   options.steps, size, code ? "WRONG values" : "all values correct",
                   sleeps ? "slept" : "computed", interior_ms);
    } else {
        code = argc == 2 && !strcmp(argv[1], "--help") ? 0 : 2;
        if (rank == 0)
            fputs(usage, code ? stderr : stdout);
    }
    MPI_Finalize();
    return code;
}
