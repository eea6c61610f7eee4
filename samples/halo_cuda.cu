// The halo exchange on a GPU, in CUDA C++: serialized, overlapped, or cut short by an early sync.
//
// Each step packs its faces, runs an interior kernel and exchanges the faces with persistent requests.
// Serialized, it waits for the kernel before its first Test: deferred-start, and with some GPU-aware MPIs
// blocking-test and serialized-messages. Faces sent by way of the host add host-staging.
//
//     nvcc -g -O2 -ccbin mpicxx halo_cuda.cu -o halo_cuda
//     overlaptrace run -- mpiexec -n 2 ./halo_cuda --variant serialized --send gpu-aware
#include <cuda_runtime.h>
#include <mpi.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

static const char usage[] =
    "usage: halo_cuda [options]\n"
    "  --variant V    serialized, overlapped or early-sync (serialized)\n"
    "  --send S       host-staged, or gpu-aware if this MPI takes device pointers (host-staged)\n"
    "  --bytes N      size of each message (8388608)\n"
    "  --messages N   messages to the next rank in each step (4)\n"
    "  --steps N      (20)\n"
    "  --work-ms N    length of the interior kernel (30)\n";

struct Options {
    std::string variant = "serialized", send = "host-staged";
    long bytes = 8 << 20, messages = 4, steps = 20;
    double work_ms = 30;
};

// Few blocks, so that the interior kernel leaves room on the GPU for the others.
constexpr int BLOCKS = 32, THREADS = 128;

__global__ void pack(double *faces, long count, double value)
{
    for (long i = blockIdx.x * THREADS + threadIdx.x; i < count; i += BLOCKS * THREADS)
        faces[i] = value;
}

__global__ void interior(float *cells, long rounds)
{
    float x = cells[blockIdx.x * THREADS + threadIdx.x];
    for (long i = 0; i < rounds; i++)
        x = x * 0.999f + 0.001f;
    cells[blockIdx.x * THREADS + threadIdx.x] = x;
}

__global__ void unpack(const double *faces, long count, double expected, int *wrong)
{
    for (long i = blockIdx.x * THREADS + threadIdx.x; i < count; i += BLOCKS * THREADS)
        if (faces[i] != expected)
            *wrong = 1;
}

static void check(cudaError_t error)
{
    if (error != cudaSuccess) {
        fprintf(stderr, "halo_cuda: %s\n", cudaGetErrorString(error));
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

template <class T> static T *on_device(long count)
{
    T *memory;
    check(cudaMalloc(&memory, count * sizeof(T)));
    check(cudaMemset(memory, 0, count * sizeof(T)));
    return memory;
}

// The interior kernel, on a stream of its own and between two events.
struct Interior {
    cudaStream_t stream;
    cudaEvent_t begun, ended;
    float *cells = on_device<float>(BLOCKS * THREADS);

    Interior()
    {
        check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
        check(cudaEventCreate(&begun));
        check(cudaEventCreate(&ended));
    }

    void launch(long rounds)
    {
        check(cudaEventRecord(begun, stream));
        interior<<<BLOCKS, THREADS, 0, stream>>>(cells, rounds);
        check(cudaEventRecord(ended, stream));
    }

    double finish_ms()
    {
        float milliseconds;
        check(cudaEventSynchronize(ended));
        check(cudaEventElapsedTime(&milliseconds, begun, ended));
        return milliseconds;
    }

    // The work is a fixed count of operations. The first trial also loads the kernel, so the second counts.
    long rounds_for(double milliseconds)
    {
        const long trial = 200000;
        double took = 0;
        for (int repeat = 0; repeat < 2; repeat++) {
            launch(trial);
            took = finish_ms();
        }
        MPI_Allreduce(MPI_IN_PLACE, &took, 1, MPI_DOUBLE, MPI_MIN, MPI_COMM_WORLD);
        return long(milliseconds / took * trial);
    }
};

static void use_own_gpu()
{
    MPI_Comm node;
    int local_rank, gpus;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &local_rank);
    MPI_Comm_free(&node);
    check(cudaGetDeviceCount(&gpus));
    check(cudaSetDevice(local_rank % gpus));
}

// Returns whether any received value was wrong, and adds up the interior kernels' times.
static int exchange(const Options &options, int rank, int size, double *interior_ms)
{
    const int next = (rank + 1) % size, previous = (rank + size - 1) % size, count = int(options.bytes / 8);
    const long values = count * options.messages;
    const bool staged = options.send == "host-staged";
    double *outgoing = on_device<double>(values), *incoming = on_device<double>(values);
    double *sent = outgoing, *received = incoming;
    if (staged) {
        check(cudaMallocHost(&sent, values * 8));
        check(cudaMallocHost(&received, values * 8));
    }
    int *wrong = on_device<int>(1);
    cudaStream_t halo;
    check(cudaStreamCreateWithFlags(&halo, cudaStreamNonBlocking));
    Interior work;
    check(cudaDeviceSynchronize());
    const long rounds = work.rounds_for(options.work_ms);

    std::vector<MPI_Request> requests(2 * options.messages);
    std::vector<MPI_Status> statuses(requests.size());
    for (long m = 0; m < options.messages; m++) {
        MPI_Recv_init(received + m * count, count, MPI_DOUBLE, previous, int(m), MPI_COMM_WORLD, &requests[m]);
        MPI_Send_init(sent + m * count, count, MPI_DOUBLE, next, int(m), MPI_COMM_WORLD,
                      &requests[options.messages + m]);
    }

    for (long step = 0; step < options.steps; step++) {
        MPI_Barrier(MPI_COMM_WORLD);
        pack<<<BLOCKS, THREADS, 0, halo>>>(outgoing, values, 1 + rank + 1000.0 * step);
        if (options.variant != "serialized")
            work.launch(rounds);
        if (options.variant == "early-sync")
            check(cudaDeviceSynchronize()); // meant for the pack, but it waits for the interior too
        if (staged)
            check(cudaMemcpyAsync(sent, outgoing, values * 8, cudaMemcpyDeviceToHost, halo));
        check(cudaStreamSynchronize(halo));

        MPI_Startall(int(requests.size()), requests.data());
        if (options.variant == "serialized") {
            work.launch(rounds);
            check(cudaStreamSynchronize(work.stream));
        }
        for (int done = 0; !done;)
            MPI_Testall(int(requests.size()), requests.data(), &done, statuses.data());

        if (staged)
            check(cudaMemcpyAsync(incoming, received, values * 8, cudaMemcpyHostToDevice, halo));
        unpack<<<BLOCKS, THREADS, 0, halo>>>(incoming, values, 1 + previous + 1000.0 * step, wrong);
        check(cudaStreamSynchronize(halo));
        *interior_ms += work.finish_ms();
    }

    for (MPI_Request &request : requests)
        MPI_Request_free(&request);
    int any_wrong;
    check(cudaGetLastError());
    check(cudaMemcpy(&any_wrong, wrong, sizeof any_wrong, cudaMemcpyDeviceToHost));
    return any_wrong;
}

static bool parse(int argc, char **argv, Options &options)
{
    for (int i = 1; i + 1 < argc; i += 2) {
        const std::string name = argv[i];
        char *rest = nullptr;
        if (name == "--variant")
            options.variant = argv[i + 1];
        else if (name == "--send")
            options.send = argv[i + 1];
        else if (name == "--bytes")
            options.bytes = strtol(argv[i + 1], &rest, 10);
        else if (name == "--messages")
            options.messages = strtol(argv[i + 1], &rest, 10);
        else if (name == "--steps")
            options.steps = strtol(argv[i + 1], &rest, 10);
        else if (name == "--work-ms")
            options.work_ms = strtod(argv[i + 1], &rest);
        else
            return false;
        if (rest && *rest)
            return false;
    }
    const std::string &variant = options.variant;
    return argc % 2 && (variant == "serialized" || variant == "overlapped" || variant == "early-sync") &&
           (options.send == "host-staged" || options.send == "gpu-aware") && options.bytes >= 8 &&
           options.bytes / 8 <= INT_MAX && options.messages >= 1 && options.steps >= 1;
}

int main(int argc, char **argv)
{
    int rank, size, code;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    Options options;
    if (parse(argc, argv, options)) {
        use_own_gpu();
        double interior_ms = 0;
        code = exchange(options, rank, size, &interior_ms);
        MPI_Allreduce(MPI_IN_PLACE, &code, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
        if (rank == 0)
            printf("halo_cuda: %ld steps on %d ranks, %s; rank 0's interior took %.3f ms by CUDA events\n",
                   options.steps, size, code ? "WRONG values" : "all values correct", interior_ms);
    } else {
        code = argc == 2 && std::string(argv[1]) == "--help" ? 0 : 2;
        if (rank == 0)
            fputs(usage, code ? stderr : stdout);
    }
    MPI_Finalize();
    return code;
}
