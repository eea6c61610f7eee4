/* usage: scenes SCENE... Its kernels are native ones, which need no compiler and can wait for the host. */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include "../gpu/touching.h"

#include <CL/cl_ext.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(call) ((call) ? fprintf(stderr, "line %d failed\n", __LINE__), exit(1) : (void)0)
#define EXTENSION(name) ((name##_fn)clGetExtensionFunctionAddressForPlatform(platform, #name))
#define NO_EVENTS 0, NULL, NULL

enum { THREADS = 4, LAUNCHES = 100 };

static cl_platform_id platform;
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static atomic_int started, released;
static char host[4096];

static cl_command_queue new_queue(cl_command_queue_properties properties)
{
    return clCreateCommandQueue(context, device, properties, NULL);
}

static cl_mem new_buffer(cl_mem_flags flags) { return clCreateBuffer(context, flags, 2 * BYTES, NULL, NULL); }

static void nothing(void *unused) { (void)unused; }

static void until_released(void *unused)
{
    (void)unused;
    for (started++; !released;)
        usleep(200);
}

static void launch(cl_command_queue on, void (*kernel)(void *), cl_event *after, cl_event *event)
{
    CHECK(clEnqueueNativeKernel(on, kernel, NULL, 0, 0, NULL, NULL, after != NULL, after, event));
    CHECK(clFlush(on));
}

static void until_started(int count)
{
    while (started < count)
        usleep(200);
}

static void commands(void)
{
    cl_mem one = new_buffer(0), other = new_buffer(0);
    const size_t zero[3] = {0}, block[3] = {8, 3, 2}, tile[3] = {5, 2, 1};
    const cl_image_format format = {CL_RGBA, CL_FLOAT};
    cl_mem image = clCreateImage2D(context, 0, &format, 8, 8, 0, NULL, NULL);
    cl_mem second = clCreateImage2D(context, 0, &format, 8, 8, 0, NULL, NULL);
    char *svm = clSVMAlloc(context, CL_MEM_READ_WRITE, 4096, 0);
    size_t pitch;
    printf("%lu\n", (unsigned long)host);
    CHECK(clEnqueueFillBuffer(queue, one, host, 4, 0, 1000, NO_EVENTS));
    CHECK(clEnqueueWriteBuffer(queue, one, CL_FALSE, 0, 101, host + 1, NO_EVENTS));
    CHECK(clEnqueueCopyBuffer(queue, one, other, 0, 0, 102, NO_EVENTS));
    CHECK(clEnqueueReadBuffer(queue, other, CL_TRUE, 0, 103, host + 3, NO_EVENTS));
    CHECK(clEnqueueWriteBufferRect(queue, one, CL_TRUE, zero, zero, block, 0, 0, 0, 0, host, NO_EVENTS));
    CHECK(clEnqueueCopyBufferRect(queue, one, other, zero, zero, block, 0, 0, 0, 0, NO_EVENTS));
    CHECK(clEnqueueReadBufferRect(queue, one, CL_FALSE, zero, zero, block, 0, 0, 0, 0, host, NO_EVENTS));
    CHECK(clEnqueueFillImage(queue, image, (float[4]){0}, zero, tile, NO_EVENTS));
    CHECK(clEnqueueWriteImage(queue, image, CL_FALSE, zero, tile, 0, 0, host, NO_EVENTS));
    CHECK(clEnqueueCopyImage(queue, image, second, zero, zero, tile, NO_EVENTS));
    CHECK(clEnqueueCopyImageToBuffer(queue, image, one, zero, tile, 0, NO_EVENTS));
    CHECK(clEnqueueCopyBufferToImage(queue, one, image, 0, zero, tile, NO_EVENTS));
    CHECK(clEnqueueReadImage(queue, image, CL_TRUE, zero, tile, 0, 0, host, NO_EVENTS));
    void *mapped =
        clEnqueueMapImage(queue, image, CL_TRUE, CL_MAP_WRITE, zero, tile, &pitch, NULL, NO_EVENTS, NULL);
    CHECK(clEnqueueUnmapMemObject(queue, image, mapped, NO_EVENTS));
    mapped = clEnqueueMapBuffer(queue, one, CL_TRUE, CL_MAP_READ, 0, 104, NO_EVENTS, NULL);
    CHECK(clEnqueueUnmapMemObject(queue, one, mapped, NO_EVENTS));
    mapped =
        clEnqueueMapBuffer(queue, other, CL_TRUE, CL_MAP_WRITE_INVALIDATE_REGION, 0, 105, NO_EVENTS, NULL);
    CHECK(clEnqueueUnmapMemObject(queue, other, mapped, NO_EVENTS));
    CHECK(clEnqueueSVMMemFill(queue, svm, host, 4, 2000, NO_EVENTS));
    CHECK(clEnqueueSVMMemcpy(queue, CL_FALSE, svm, host, 106, NO_EVENTS));
    CHECK(clEnqueueSVMMemcpy(queue, CL_FALSE, svm + 2048, svm, 107, NO_EVENTS));
    CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, host, svm, 108, NO_EVENTS));
    CHECK(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, svm, 109, NO_EVENTS));
    CHECK(clEnqueueSVMUnmap(queue, svm, NO_EVENTS));
    CHECK(!clEnqueueReadBuffer(queue, one, CL_TRUE, 2 * BYTES, 110, host, NO_EVENTS));
    CHECK(clFinish(queue)); /* the commands' sync */
}

static void print_answers(cl_command_queue asked)
{
    cl_queue_properties list[9] = {0}, properties;
    size_t size = 99;
    cl_uint references;
    cl_ulong time;
    cl_event gate = clCreateUserEvent(context, NULL), event;
    CHECK(clGetCommandQueueInfo(asked, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL));
    int status = clGetCommandQueueInfo(asked, CL_QUEUE_PROPERTIES_ARRAY, sizeof list, list, &size);
    printf("properties %lu, list %d %zu %lx %lx %lx,", properties, status, size, list[0], list[1], list[2]);
    printf(" short %d,", clGetCommandQueueInfo(asked, CL_QUEUE_PROPERTIES_ARRAY, 1, list, NULL));
    launch(asked, nothing, &gate, &event);
    CHECK(clGetEventInfo(event, CL_EVENT_REFERENCE_COUNT, sizeof references, &references, NULL));
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE) || clWaitForEvents(1, &event) ||
          clReleaseCommandQueue(asked));
    printf(" references %u, profiling %d\n", references,
           clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL));
}

static void queries(void)
{
    const cl_queue_properties *lists[] = {
        NULL,
        (cl_queue_properties[]){0},
        (cl_queue_properties[]){CL_QUEUE_PROPERTIES, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 0},
        (cl_queue_properties[]){CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0},
    };
    print_answers(new_queue(0));
    print_answers(new_queue(CL_QUEUE_PROFILING_ENABLE));
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        print_answers(clCreateCommandQueueWithProperties(context, device, lists[i], NULL));
    cl_int refused[2];
    cl_event untouched = NULL;
    clCreateCommandQueue(context, NULL, 0, &refused[0]);
    clCreateCommandQueueWithProperties(context, device, (cl_queue_properties[]){0x7777, 1, 0}, &refused[1]);
    printf("errors %d %d %d %d %d", refused[0], refused[1], clFinish(NULL), clWaitForEvents(1, NULL),
           clEnqueueMarker(queue, NULL));
    printf(" %d", clEnqueueNativeKernel(queue, NULL, NULL, 0, 0, NULL, NULL, 0, NULL, &untouched));
    printf(" %d",
           clEnqueueReadBufferRect(queue, NULL, CL_TRUE, NULL, NULL, NULL, 0, 0, 0, 0, NULL, NO_EVENTS));
    printf(" %d %d %p\n", clEnqueueBarrierWithWaitList(queue, 1, NULL, NULL),
           clGetEventProfilingInfo(NULL, CL_PROFILING_COMMAND_END, 0, NULL, NULL), (void *)untouched);
}

/* Two kernels of one queue run at once, and through an MPI call. Another queue waits for them. */
static void order(void)
{
    cl_command_queue unordered = new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_event marker, last;
    launch(unordered, until_released, NULL, NULL);
    launch(unordered, until_released, NULL, NULL);
    CHECK(clEnqueueMarkerWithWaitList(unordered, 0, NULL, &marker));
    launch(queue, nothing, &marker, &last);
    until_started(2);
    usleep(2000);
    MPI_Barrier(MPI_COMM_WORLD);
    usleep(2000);
    released = 1;
    CHECK(clWaitForEvents(1, &last)); /* the wait for one */
    CHECK(clWaitForEvents(2, (cl_event[]){marker, last}));
}

static void *launch_many(void *own)
{
    for (int i = 0; i < LAUNCHES; i++)
        launch(i % 2 ? queue : own, nothing, NULL, NULL);
    CHECK(clFinish(own) || clFinish(queue));
    return NULL;
}

static void threads(void)
{
    pthread_t all[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&all[i], NULL, launch_many, new_queue(0));
    for (int i = 0; i < THREADS; i++)
        pthread_join(all[i], NULL);
}

static void forks(void)
{
    cl_command_queue_properties properties = 1;
    int status;
    launch(queue, nothing, NULL, NULL);
    fflush(stdout);
    if (!fork()) {
        clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL);
        exit((int)properties);
    }
    CHECK(wait(&status) < 0 || status || clFinish(queue));
}

static void left_running(void)
{
    launch(queue, until_released, NULL, NULL);
    until_started(1);
}

/* It ends only after MPI has. */
static void release_and_finish(void)
{
    released = 1;
    CHECK(clFinish(queue));
}

static void ends_late(void) { left_running(), atexit(release_and_finish); }

static void dies(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    _exit(0);
}

/* Whole pages within an allocation of twice their size, none of them resident. */
static void *fresh(void *allocation)
{
    void *pages = (void *)(((uintptr_t)allocation + 4095) & ~4095ul);
    CHECK(madvise(pages, BYTES, MADV_NOHUGEPAGE) || madvise(pages, BYTES, MADV_DONTNEED));
    return pages;
}

static void memory(void)
{
    void *coarse = clSVMAlloc(context, CL_MEM_READ_WRITE, 2 * BYTES, 0);
    void *fine = clSVMAlloc(context, CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER, 2 * BYTES, 0);
    cl_mem pinned = new_buffer(CL_MEM_ALLOC_HOST_PTR);
    receive_untouched(anonymous(), 0);
    receive_untouched(fresh(coarse), 1);
    receive_untouched(fresh(fine), 2);
    receive_untouched(
        fresh(clEnqueueMapBuffer(queue, pinned, CL_TRUE, CL_MAP_WRITE, 0, 2 * BYTES, NO_EVENTS, NULL)), 3);
    CHECK(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_WRITE, coarse, 2 * BYTES, NO_EVENTS));
    receive_untouched(fresh(coarse), 4);
    CHECK(clEnqueueSVMUnmap(queue, coarse, NO_EVENTS) || clFinish(queue));
    receive_untouched(fresh(coarse), 5);
    clSVMFree(context, coarse);
    MPI_Send(coarse, 1, MPI_BYTE, MPI_PROC_NULL, 0, MPI_COMM_SELF);
}

static void usm(void)
{
    void *memory[] = {EXTENSION(clHostMemAllocINTEL)(context, NULL, BYTES, 0, NULL),
                      EXTENSION(clDeviceMemAllocINTEL)(context, device, NULL, BYTES, 0, NULL),
                      EXTENSION(clSharedMemAllocINTEL)(context, device, NULL, BYTES, 0, NULL)};
    for (int i = 0; i < 3; i++)
        receive_untouched(memory[i], i);
    CHECK(EXTENSION(clEnqueueMemcpyINTEL)(queue, CL_TRUE, memory[0], memory[1], 111, NO_EVENTS));
}

static void fill(void)
{
    CHECK(clEnqueueFillBuffer(queue, new_buffer(0), host, 4, 0, 4, NO_EVENTS) || clFinish(queue));
}

static void looks_up(void) { CHECK(!EXTENSION(clEnqueueCommandBufferKHR)); }

static void command_buffer(void)
{
    cl_command_buffer_khr buffer = EXTENSION(clCreateCommandBufferKHR)(1, &queue, NULL, NULL);
    CHECK(EXTENSION(clCommandFillBufferKHR)(buffer, NULL, new_buffer(0), host, 4, 0, 4, 0, NULL, NULL, NULL));
    CHECK(EXTENSION(clFinalizeCommandBufferKHR)(buffer));
    CHECK(EXTENSION(clEnqueueCommandBufferKHR)(0, NULL, buffer, NO_EVENTS) || clFinish(queue));
}

int main(int argc, char **argv)
{
#define SCENE(name)                                                                                          \
    {                                                                                                        \
        #name, name                                                                                          \
    }
    const struct {
        const char *name;
        void (*run)(void);
    } scenes[] = {SCENE(commands), SCENE(queries),        SCENE(order),        SCENE(threads),
                  SCENE(forks),    SCENE(memory),         SCENE(usm),          SCENE(fill),
                  SCENE(looks_up), SCENE(command_buffer), SCENE(left_running), SCENE(ends_late),
                  SCENE(dies)};
    MPI_Init(&argc, &argv);
    CHECK(clGetPlatformIDs(1, &platform, NULL) ||
          clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = new_queue(0);
    for (int word = 1; word < argc; word++)
        for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++)
            if (!strcmp(argv[word], scenes[i].name))
                scenes[i].run();
    return MPI_Finalize();
}
