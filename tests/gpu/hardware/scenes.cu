// Short programs for a real NVIDIA GPU, on one rank. The first argument names one, and the second how it ends.
#include <cuda_runtime.h>
#include <mpi.h>
#include <nvtx3/nvToolsExt.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#include <sys/wait.h>
#include <unistd.h>

constexpr size_t BYTES = 1 << 20;

#define CHECK(call) check(call, __LINE__)
static void check(cudaError_t error, int line)
{
    if (error != cudaSuccess) {
        fprintf(stderr, "line %d: %s\n", line, cudaGetErrorString(error));
        exit(1);
    }
}

// Each way to launch has a kernel of its own name, which lasts for a time by the GPU's own clock.
#define KERNEL(name)                                                                                         \
    extern "C" __global__ void name(long microseconds)                                                       \
    {                                                                                                        \
        long first, now;                                                                                     \
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(first));                                            \
        do                                                                                                   \
            asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));                                          \
        while (now - first < 1000 * microseconds);                                                           \
    }
KERNEL(before_mpi)
KERNEL(plain)
KERNEL(after_event)
KERNEL(extended)
KERNEL(cooperative)
KERNEL(of_thread)
KERNEL(in_graph)
KERNEL(after_reset)

__device__ char symbol[64];

static cudaStream_t new_stream()
{
    cudaStream_t stream;
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

static void to_self(void *sent, void *received, int bytes, int tag)
{
    MPI_Request request;
    MPI_Irecv(received, BYTES, MPI_BYTE, 0, tag, MPI_COMM_SELF, &request);
    MPI_Send(sent, bytes, MPI_BYTE, 0, tag, MPI_COMM_SELF);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void launches()
{
    cudaStream_t first = new_stream(), second = new_stream();
    cudaEvent_t event;
    CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    long microseconds = 2000;
    nvtxRangePushA("launches");
    plain<<<1, 1, 0, first>>>(microseconds);
    CHECK(cudaEventRecord(event, first));
    CHECK(cudaStreamWaitEvent(second, event));
    after_event<<<1, 1, 0, second>>>(microseconds);
    const cudaLaunchConfig_t shape = {1, 1, 0, first, nullptr, 0};
    CHECK(cudaLaunchKernelEx(&shape, extended, microseconds));
    void *arguments[] = {&microseconds};
    CHECK(cudaLaunchCooperativeKernel((void *)cooperative, 1, 1, arguments, 0, first));
    CHECK(cudaLaunchHostFunc(first, [](void *) {}, nullptr));
    nvtxRangePop();
    std::thread([=] {
        of_thread<<<1, 1, 0, cudaStreamPerThread>>>(microseconds);
        CHECK(cudaStreamSynchronize(cudaStreamPerThread));
    }).join();
    if (fork() == 0)
        _exit(0);
    wait(nullptr);
    CHECK(cudaEventSynchronize(event));
    CHECK(cudaStreamSynchronize(second));
    CHECK(cudaDeviceSynchronize()); // the last sync
}

// Each copy has a size of its own.
static void copies()
{
    char *device, *pinned, *pageable = (char *)calloc(BYTES, 1);
    cudaStream_t stream = new_stream();
    CHECK(cudaMalloc(&device, 2 * BYTES));
    CHECK(cudaMallocHost(&pinned, BYTES));
    CHECK(cudaMemset(device, 0, BYTES));
    CHECK(cudaMemcpy(device, pageable, BYTES - 1, cudaMemcpyHostToDevice));
    CHECK(cudaMemcpy(pinned, device, BYTES - 2, cudaMemcpyDefault));
    CHECK(cudaMemcpyAsync(device, pinned, BYTES - 3, cudaMemcpyHostToDevice, stream));
    CHECK(cudaMemcpyAsync(pageable, device, BYTES - 4, cudaMemcpyDeviceToHost, stream));
    CHECK(cudaMemcpyAsync(device + BYTES, device, BYTES - 5, cudaMemcpyDeviceToDevice, stream));
    CHECK(cudaMemcpy2DAsync(pinned, 64, device, 128, 64, 100, cudaMemcpyDeviceToHost, stream));
    CHECK(cudaMemcpyToSymbol(symbol, pageable, sizeof symbol));
    CHECK(cudaDeviceSynchronize());
    printf("device=%lu pinned=%lu pageable=%lu\n", (size_t)device, (size_t)pinned, (size_t)pageable);
}

// The recorder asks the driver about MPI's buffers, which must not spoil a capture.
static void graph()
{
    cudaStream_t stream = new_stream();
    char *device, *pinned;
    CHECK(cudaMalloc(&device, BYTES));
    CHECK(cudaMallocHost(&pinned, BYTES));
    std::vector<char> host(BYTES);
    cudaGraph_t captured;
    cudaGraphExec_t runnable;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int node = 0; node < 20; node++)
        in_graph<<<1, 1, 0, stream>>>(100);
    CHECK(cudaMemcpyAsync(pinned, device, BYTES, cudaMemcpyDeviceToHost, stream));
    to_self(pinned, host.data(), BYTES, 0);
    usleep(400000); // past a turn of the recorder's timer
    CHECK(cudaStreamEndCapture(stream, &captured));
    CHECK(cudaGraphInstantiate(&runnable, captured));
    for (int repeat = 0; repeat < 3; repeat++)
        CHECK(cudaGraphLaunch(runnable, stream));
    CHECK(cudaStreamSynchronize(stream));
}

// The messages are empty, so any MPI takes these buffers.
static void memory_kinds()
{
    void *host = malloc(BYTES), *registered = aligned_alloc(4096, BYTES), *pinned, *device, *pooled;
    CHECK(cudaHostRegister(registered, BYTES, cudaHostRegisterDefault));
    CHECK(cudaMallocHost(&pinned, BYTES));
    CHECK(cudaMalloc(&device, BYTES));
    CHECK(cudaMallocAsync(&pooled, BYTES, 0));
    CHECK(cudaDeviceSynchronize());
    int tag = 0;
    for (void *buffer : {host, registered, pinned, device, pooled})
        to_self(nullptr, buffer, 0, tag++);
    // This one has no context.
    std::thread([=] { to_self(nullptr, device, 0, tag); }).join();
}

static void new_context()
{
    plain<<<1, 1>>>(2000);
    CHECK(cudaDeviceReset());
    after_reset<<<1, 1>>>(2000);
    CHECK(cudaDeviceSynchronize());
}

static void many()
{
    for (int launch = 0; launch < 200000; launch++)
        plain<<<1, 1>>>(0);
    CHECK(cudaDeviceSynchronize());
}

int main(int argc, char **argv)
{
    const std::string scene = argv[1], ending = argc > 2 ? argv[2] : "";
    int threads;
    before_mpi<<<1, 1>>>(2000);
    CHECK(cudaDeviceSynchronize());
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &threads);
    if (scene == "launches")
        launches();
    if (scene == "copies")
        copies();
    if (scene == "graph")
        graph();
    if (scene == "memory")
        memory_kinds();
    if (scene == "new-context")
        new_context();
    if (scene == "many")
        many();
    CHECK(cudaGetLastError());
    MPI_Barrier(MPI_COMM_WORLD);
    if (ending == "busy-killed") // the GPU never runs dry
        for (double until = MPI_Wtime() + 3; MPI_Wtime() < until;)
            plain<<<1, 1>>>(2000);
    if (ending == "killed")
        sleep(3);
    if (ending == "killed" || ending == "busy-killed")
        raise(SIGKILL);
    if (ending == "abort")
        MPI_Abort(MPI_COMM_WORLD, 3);
    if (ending == "running")
        plain<<<1, 1>>>(500000);
    MPI_Finalize();
    if (ending == "_exit")
        _exit(0);
    return 0;
}
