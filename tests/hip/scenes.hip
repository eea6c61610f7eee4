// usage: scenes NAME. Short programs for one rank, on the stand-in.
#include <hip/hip_runtime.h>
#include <mpi.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <sys/mman.h>
#include <unistd.h>

extern "C" {
#include "double/double.h"
int double_hip_has_started(void);
}

__global__ void interior(float *, long) {}
__global__ void ncclDevKernel_Generic(int) {}

constexpr size_t BYTES = 1 << 18;
static char *device, *other, *pinned;
static hipStream_t first, second;

static char *pageable() { return (char *)mmap(0, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }

static void prepare()
{
    hipSetDevice(1);
    hipMalloc(&device, BYTES);
    hipMalloc(&other, BYTES);
    hipHostMalloc(&pinned, BYTES);
    hipStreamCreateWithFlags(&first, hipStreamNonBlocking);
    hipStreamCreateWithFlags(&second, hipStreamNonBlocking);
}

// MPI calls this from inside MPI_Comm_free. It copies as a GPU-aware MPI would: with HIP, and with HSA alone.
static int copy_inside_mpi(MPI_Comm, int, void *, void *)
{
    hipMemcpyAsync(other, device, 3000, hipMemcpyDeviceToDevice, second);
    hipStreamSynchronize(second);
    double_hsa_copy(other, device, BYTES);
    double_sleep_until(double_hsa_copy(device, other, BYTES));
    return MPI_SUCCESS;
}

static void work()
{
    prepare();
    char *host = pageable();
    printf("%lu %lu %lu %lu\n", (size_t)device, (size_t)other, (size_t)pinned, (size_t)host);
    hipEvent_t event;
    hipEventCreate(&event);
    hipMemset(device, 0, 1000);
    hipMemsetD32Async(other, 0, 500, first);
    hipEventRecord(event, second);
    interior<<<1, 1, 0, first>>>(nullptr, 300000);
    hipEventRecord(event, first);
    hipStreamWaitEvent(second, event, 0);
    ncclDevKernel_Generic<<<1, 1, 0, second>>>(0);
    hipStreamWriteValue32(second, device, 1, 0);
    hipMemcpyAsync(pinned, device, BYTES, hipMemcpyDeviceToHost, second);
    hipMemcpyAsync(device + 8, pinned, 100, hipMemcpyDefault, second);
    hipEventSynchronize(event);
    hipStreamSynchronize(second); // the program's own
    hipMemcpy(host, device, 100000, hipMemcpyDeviceToHost);
    interior<<<1, 1, 0, hipStreamPerThread>>>(nullptr, 700);
    hipStreamSynchronize_spt(nullptr);
    hipDeviceSynchronize();

    MPI_Comm comm;
    int key;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, copy_inside_mpi, &key, nullptr);
    MPI_Comm_set_attr(comm, key, nullptr);
    MPI_Comm_free(&comm);
}

// Nothing arrives, so MPI never touches the buffer.
static void post(void *buffer)
{
    MPI_Request request;
    MPI_Irecv(buffer, BYTES, MPI_BYTE, 0, 0, MPI_COMM_SELF, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void memory()
{
    post(pageable());
    hsa_init();
    post(pageable());
    printf("started:%d\n", double_hip_has_started());
    prepare();
    void *managed;
    hipMallocManaged(&managed, BYTES, 1);
    for (void *buffer : {(void *)pageable(), (void *)pinned, (void *)device, managed, double_allocate(BYTES, BY_HSA)})
        post(buffer);
    printf("error:%d\n", hipGetLastError());
    hipSetDevice(99);
    post(device);
    printf("error:%d\n", hipGetLastError());
}

static void kernel()
{
    prepare();
    interior<<<1, 1, 0, first>>>(nullptr, 1000);
    hipMemcpyAsync(pinned, device, BYTES, hipMemcpyDeviceToHost, first);
    hipStreamSynchronize(first);
}

int main(int argc, char **argv)
{
    const std::string scene = argv[1];
    MPI_Init(&argc, &argv);
    if (scene == "work")
        work();
    else if (scene == "memory")
        memory();
    else if (scene != "idle")
        kernel();
    MPI_Barrier(MPI_COMM_WORLD);
    if (scene == "exits-early")
        _exit(0);
    // The last kernel is still running as the process exits.
    if (scene == "unsynced")
        interior<<<1, 1, 0, first>>>(nullptr, 20000000);
    MPI_Finalize();
    if (scene != "work" && scene != "memory")
        fflush(stdout), system("echo tools:$ROCP_TOOL_LIBRARIES; grep -q rocprofiler-sdk /proc/$PPID/maps && echo sdk:loaded");
}
