/* Short programs for the stand-in GPU. The first argument names one, and the second says how it ends. */
#define _GNU_SOURCE
#include "double/double.h"
#include "touching.h"

#include <glob.h>
#include <mpi.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void launch(const char *name, long microseconds, cudaStream_t stream)
{
    double_launch(name, (void *[]){&(void *){NULL}, &(long){100 * microseconds}}, stream);
}

static void *launch_from_thread(void *stream)
{
    launch("interior_of_thread", 10, stream);
    return NULL;
}

static void everything(void)
{
    cudaStream_t first, second;
    cudaEvent_t event;
    cudaStreamCreateWithFlags(&first, 0);
    cudaStreamCreateWithFlags(&second, 0);
    cudaEventCreate(&event);
    nvtxRangePushW(L"wide \u00e9\u20ac");
    launch("interior_a", 20000, first);
    launch("interior_b", 20000, first);
    cudaEventRecord(event, first);
    cudaStreamWaitEvent(second, event, 0);
    cudaGraphLaunch(NULL, second);
    nvtxRangePop();
    pthread_t thread;
    pthread_create(&thread, NULL, launch_from_thread, first);
    pthread_join(thread, NULL);
    if (fork() == 0) {
        nvtxRangePushA("in the child");
        exit(0);
    }
    wait(NULL);
    cudaDeviceSynchronize(); /* the last sync */
}

static void memory_kinds(void)
{
    void *pinned, *device, *managed;
    cudaMallocHost(&pinned, BYTES);
    cudaMalloc(&device, BYTES);
    cudaMallocManaged(&managed, BYTES, 0);
    void *buffers[] = {anonymous(), pinned, device, managed};
    for (int tag = 0; tag < 4; tag++)
        receive_untouched(buffers[tag], tag);
}

/* Only the recorder's timer can put the name of the last kernel in the file. */
static void await_timer(void)
{
    launch("interior_last", 1, NULL);
    char pattern[4096];
    static char content[1 << 20];
    snprintf(pattern, sizeof pattern, "%s/gpu.*.%d.otg", getenv("OVERLAPTRACE_DIR"), getpid());
    glob_t found;
    glob(pattern, 0, NULL, &found);
    for (size_t length = 0; !memmem(content, length, "interior_last", 13); usleep(10000)) {
        FILE *file = fopen(found.gl_pathv[0], "r");
        length = fread(content, 1, sizeof content, file);
        fclose(file);
    }
}

/* It runs inside an MPI call. */
static int start_cuda(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key, (void)value, (void)state;
    return (int)cuInit(0);
}

int main(int argc, char **argv)
{
    const char *scene = argv[1], *more = argc > 2 ? argv[2] : "";
    if (strcmp(scene, "started-by-mpi"))
        launch("interior_before_mpi", 10, NULL);
    if (!strcmp(scene, "no-mpi"))
        return 0;
    MPI_Init(&argc, &argv);
    if (!strcmp(scene, "everything"))
        everything();
    if (!strcmp(scene, "memory"))
        memory_kinds();
    if (!strcmp(scene, "started-by-mpi")) {
        int key;
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, start_cuda, &key, NULL);
        MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
        MPI_Comm_delete_attr(MPI_COMM_SELF, key);
        if (!strcmp(more, "work"))
            launch("interior", 0, NULL);
    }
    for (int i = 0; !strcmp(scene, "many") && i < 20000; i++)
        launch("interior", 0, NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    if (!strcmp(more, "killed")) {
        await_timer();
        raise(SIGKILL);
    }
    MPI_Finalize();
    if (!strcmp(more, "_exit"))
        _exit(0);
    return 0;
}
