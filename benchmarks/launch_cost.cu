// Prints the microseconds that each of some CUDA calls takes on one rank, as the median of several blocks.
#include <cuda_runtime.h>
#include <mpi.h>

#include <algorithm>
#include <cstdio>

enum { BLOCKS = 9, CALLS = 2000, NODES = 20 };

__global__ void nothing() {}

template <class Call> static void print_cost(const char *name, Call call)
{
    double times[BLOCKS];
    for (double &time : times) {
        const double start = MPI_Wtime();
        for (int number = 0; number < CALLS; number++)
            call();
        cudaDeviceSynchronize();
        time = (MPI_Wtime() - start) * 1e6 / CALLS;
    }
    std::sort(times, times + BLOCKS);
    printf("%s\t%.3f\n", name, times[BLOCKS / 2]);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    char *device, *pinned;
    cudaStream_t stream;
    cudaGraph_t captured;
    cudaGraphExec_t graph;
    cudaMalloc(&device, 4096);
    cudaMallocHost(&pinned, 4096);
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    const auto launch = [=] { nothing<<<1, 1, 0, stream>>>(); };
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    for (int node = 0; node < NODES; node++)
        launch();
    cudaStreamEndCapture(stream, &captured);
    cudaGraphInstantiate(&graph, captured);

    print_cost("launch", launch);
    print_cost("launch and sync", [=] { launch(), cudaStreamSynchronize(stream); });
    print_cost("copy of 4 KiB and sync", [=] {
        cudaMemcpyAsync(pinned, device, 4096, cudaMemcpyDeviceToHost, stream);
        cudaStreamSynchronize(stream);
    });
    print_cost("graph of 20 kernels", [=] { cudaGraphLaunch(graph, stream); });
    print_cost("query", [=] { cudaStreamQuery(stream); });
    print_cost("empty MPI_Sendrecv", [=] {
        MPI_Sendrecv(device, 1, MPI_BYTE, MPI_PROC_NULL, 0, pinned, 1, MPI_BYTE, MPI_PROC_NULL, 0, MPI_COMM_SELF,
                     MPI_STATUS_IGNORE);
    });
    const bool failed = cudaGetLastError() != cudaSuccess;
    MPI_Finalize();
    return failed;
}
