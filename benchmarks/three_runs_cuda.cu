// The three-run experiment on an NVIDIA GPU: communication alone, work alone, and both.
//
//     three_runs_cuda MODE STYLE BYTES MICROSECONDS STEPS
//
// Only rank 0 launches kernels, since ranks that share a GPU take turns on it. Rank 1 is its peer.
//
// MODE   blocks         prints rank 0's three median times, each from a block of its own
//        both           only runs "both", for tracing
// STYLE  wait           pack, sync, post, launch, Waitall, sync; the messages are in pinned memory
//        graph, many    the same, but the work is 100 kernels: in a graph, or launched one by one
//        deferred       as wait, but the sync comes before the Waitall
//        early-sync     pack, launch, a sync of the device, post, Waitall
//        early-query    the same, but it polls cudaStreamQuery
//        staged         as wait, with a copy to the host before the post, and one back after the sync
//        copy-beside    the same, but both copies are made while the kernel runs
//        blocking-copy  pack, launch, cudaMemcpy, post, Waitall, cudaMemcpy, all on the default stream
//        pageable-copy  the same, but with cudaMemcpyAsync and pageable memory
//        aware, aware-deferred, aware-early-sync: as wait and so on, but MPI is given device memory
#include <cuda_runtime.h>
#include <mpi.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

enum { COMMUNICATION = 1, WORK = 2, BOTH = 3, WARM_UP = 4, PIECES = 100 };

static std::string style;
static int rank, bytes;
static long microseconds;
static char *outgoing, *incoming, *sent, *received;
static cudaStream_t halo, inner;
static cudaGraphExec_t graph;

__global__ void pack(char *face) { face[threadIdx.x] += 1; }

__global__ void interior(long nanoseconds)
{
    long first, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(first));
    do
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - first < nanoseconds);
}

static bool has(const char *part) { return style.find(part) != std::string::npos; }

static void check(cudaError_t error)
{
    if (error != cudaSuccess) {
        fprintf(stderr, "%s\n", cudaGetErrorString(error));
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static void launch_pieces(int pieces)
{
    for (int piece = 0; piece < pieces; piece++)
        interior<<<32, 128, 0, inner>>>(1000 * microseconds / pieces);
}

static void launch_work()
{
    if (has("graph"))
        check(cudaGraphLaunch(graph, inner));
    else
        launch_pieces(has("many") ? PIECES : 1);
}

static void copy(void *target, const void *source)
{
    if (has("blocking-copy"))
        return check(cudaMemcpy(target, source, bytes, cudaMemcpyDefault));
    check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, halo));
    check(cudaStreamSynchronize(halo));
}

static void post(MPI_Request *requests)
{
    MPI_Irecv(received, bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(sent, bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, &requests[1]);
}

static void step_on_gpu(bool works, bool communicates)
{
    const bool stages = communicates && (has("staged") || has("copy")), is_early = has("early") || has("copy");
    MPI_Request requests[2];
    MPI_Status statuses[2];
    pack<<<1, 128, 0, halo>>>(outgoing);
    if (works && is_early)
        launch_work();
    if (has("early-sync"))
        check(cudaDeviceSynchronize());
    while (has("early-query") && cudaStreamQuery(inner) == cudaErrorNotReady)
        ;
    if (stages)
        copy(sent, outgoing);
    else
        check(cudaStreamSynchronize(halo));
    if (communicates)
        post(requests);
    if (works && !is_early)
        launch_work();
    if (has("deferred"))
        check(cudaStreamSynchronize(inner));
    if (communicates)
        MPI_Waitall(2, requests, statuses);
    if (has("staged"))
        check(cudaStreamSynchronize(inner));
    if (stages)
        copy(incoming, received);
    check(cudaStreamSynchronize(inner));
}

static double step(int parts)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    if (rank == 0)
        step_on_gpu(parts & WORK, parts & COMMUNICATION);
    else if (parts & COMMUNICATION) {
        post(requests);
        MPI_Waitall(2, requests, statuses);
    }
    return MPI_Wtime() - start;
}

static double median(int parts, int steps)
{
    std::vector<double> times(steps);
    for (int number = -WARM_UP; number < steps; number++)
        times[std::max(number, 0)] = step(parts);
    std::sort(times.begin(), times.end());
    return times[steps / 2];
}

static void set_up()
{
    sent = (char *)calloc(bytes, 1), received = (char *)calloc(bytes, 1);
    std::fill_n(sent, bytes, 1);
    if (rank && !has("aware"))
        return;
    check(cudaMalloc(&outgoing, bytes));
    check(cudaMalloc(&incoming, bytes));
    if (has("aware"))
        sent = outgoing, received = incoming;
    else if (!has("pageable")) {
        check(cudaHostRegister(sent, bytes, cudaHostRegisterDefault));
        check(cudaHostRegister(received, bytes, cudaHostRegisterDefault));
    }
    if (!has("-copy")) {
        check(cudaStreamCreateWithFlags(&halo, cudaStreamNonBlocking));
        check(cudaStreamCreateWithFlags(&inner, cudaStreamNonBlocking));
    }
    if (has("graph")) {
        cudaGraph_t captured;
        check(cudaStreamBeginCapture(inner, cudaStreamCaptureModeGlobal));
        launch_pieces(PIECES);
        check(cudaStreamEndCapture(inner, &captured));
        check(cudaGraphInstantiate(&graph, captured));
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (argc != 6)
        MPI_Abort(MPI_COMM_WORLD, 2);
    style = argv[2], bytes = atoi(argv[3]), microseconds = atol(argv[4]);
    set_up();
    for (int parts = std::string(argv[1]) == "both" ? BOTH : COMMUNICATION; parts <= BOTH; parts++) {
        const double seconds = median(parts, atoi(argv[5]));
        if (rank == 0)
            printf("%.9f\n", seconds);
    }
    return MPI_Finalize();
}
