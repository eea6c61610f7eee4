/* Short programs for the stand-in driver. The argument names one. Built as a library with EARLY, it starts
 * Level Zero and runs a kernel in a constructor, before the recorder's own. */
#define _GNU_SOURCE
#include "double/gpu.h"

#include <unistd.h>

static void run_one(const char *name)
{
    struct stream stream = new_stream(0, true);
    launch(stream, name, 10, NULL);
    CHECK(zeCommandListHostSynchronize(stream.list, UINT64_MAX));
}

#ifdef EARLY
__attribute__((constructor)) static void start(void)
{
    open_gpu(true);
    run_one("in_constructor");
}
#else
#include "../gpu/touching.h"

#include <pthread.h>
#include <sys/wait.h>

static void *from_thread(void *unused)
{
    run_one("of_thread");
    return unused;
}

static void immediate_lists(char *own, char *other, char *host)
{
    struct stream first = new_stream(0, true), second = new_stream(1, true);
    ze_event_handle_t computed = new_event(), copied = new_event();
    launch(first, "first", 20000, NULL);
    launch(first, "_Z6secondPd", 3000, computed);
    CHECK(zeCommandListAppendMemoryCopy(second.list, other, own, 1000, copied, 1, &computed));
    CHECK(!zeCommandListAppendMemoryCopy(second.list, NULL, own, 1, NULL, 0, NULL));
    zeEventHostSynchronize(copied, 0);
    CHECK(zeEventHostSynchronize(copied, UINT64_MAX)); /* the event's sync */

    ze_command_list_handle_t blocking;
    ze_command_queue_desc_t description = {.mode = ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS};
    CHECK(zeCommandListCreateImmediate(context, devices[0], &description, &blocking));
    CHECK(zeCommandListAppendMemoryCopy(blocking, host, own, 2000, NULL, 0, NULL));
    CHECK(zeCommandListHostSynchronize(first.list, UINT64_MAX));
}

/* Two lists that were filled in turn, and run twice in one call. */
static void regular_lists(char *own, char *host)
{
    struct stream first = new_stream(0, false), second = new_stream(0, false);
    ze_fence_handle_t fence;
    CHECK(zeFenceCreate(first.queue, &(ze_fence_desc_t){0}, &fence));
    CHECK(zeCommandListAppendMemoryCopy(second.list, own + 1, host, 3000, NULL, 0, NULL));
    CHECK(zeCommandListAppendMemoryCopy(first.list, own + 2, host, 4000, NULL, 0, NULL));
    CHECK(zeCommandListAppendMemoryFill(second.list, own, "", 1, 5000, NULL, 0, NULL));
    launch(first, "replayed", 700, NULL);
    CHECK(zeCommandListClose(first.list) || zeCommandListClose(second.list));
    for (int i = 0; i < 2; i++) {
        CHECK(zeCommandQueueExecuteCommandLists(
            first.queue, 2, (ze_command_list_handle_t[]){first.list, second.list}, fence));
        CHECK(zeFenceHostSynchronize(fence, UINT64_MAX) || zeFenceReset(fence));
        CHECK(zeCommandQueueSynchronize(first.queue, UINT64_MAX));
    }
}

static void memory_kinds(void)
{
    void *pinned, *shared, *freed;
    ze_host_mem_alloc_desc_t host = {0};
    CHECK(zeMemAllocHost(context, &host, BYTES, 0, &pinned));
    CHECK(zeMemAllocShared(context, &(ze_device_mem_alloc_desc_t){0}, &host, BYTES, 0, devices[0], &shared));
    CHECK(zeMemAllocShared(context, &(ze_device_mem_alloc_desc_t){0}, &host, BYTES, 0, devices[0], &freed));
    CHECK(zeMemFree(context, freed));
    mmap(freed, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    char *device = device_memory(0, 2 * BYTES), *peers = peers_memory(2 * BYTES);
    void *buffers[] = {anonymous(), pinned, device + BYTES, shared, peers + BYTES, freed};
    for (int tag = 0; tag < 6; tag++)
        receive_untouched(buffers[tag], tag);
}

static void everything(void)
{
    char *own = device_memory(0, BYTES), *other = device_memory(1, BYTES), *host = anonymous();
    fprintf(stderr, "%zu %zu %zu\n", (size_t)own, (size_t)other, (size_t)host);
    immediate_lists(own, other, host);
    regular_lists(own, host);
    pthread_t thread;
    pthread_create(&thread, NULL, from_thread, NULL);
    pthread_join(thread, NULL);
    int status;
    if (fork() == 0)
        exit(7);
    CHECK(wait(&status) < 0 || status != 7 << 8);
    CHECK(getenv("XPTI_TRACE_ENABLE") || getenv("UR_ENABLE_LAYERS"));
    memory_kinds();
}

/* PTI keeps the times of only the last run of a list. */
static void rerun(int times)
{
    struct stream stream = new_stream(0, false);
    launch(stream, "rerun", 10, NULL);
    for (int i = 0; i < times; i++)
        submit(stream);
    CHECK(zeCommandQueueSynchronize(stream.queue, UINT64_MAX));
}

static void *many_copies(void *unused)
{
    char *own = device_memory(0, BYTES);
    struct stream stream = new_stream(0, true);
    for (size_t i = 1; i <= 2000; i++) {
        CHECK(zeCommandListAppendMemoryCopy(stream.list, own + i, own, i, NULL, 0, NULL));
        CHECK(i % 50 == 0 && zeCommandListHostSynchronize(stream.list, UINT64_MAX));
    }
    return unused;
}

int main(int argc, char **argv)
{
    const char *scene = argv[1];
    if (!strcmp(scene, "no-gpu"))
        CHECK(!zeInit(0));
    else
        open_gpu(false);
    if (!strcmp(scene, "everything"))
        run_one("before_mpi");
    MPI_Init(&argc, &argv);
    if (!strcmp(scene, "everything"))
        everything();
    if (!strcmp(scene, "one"))
        run_one("one");
    if (!strcmp(scene, "rerun"))
        rerun(atoi(argv[2]));
    if (!strcmp(scene, "no-gpu") || !strcmp(scene, "idle"))
        receive_untouched(anonymous(), 0);
    pthread_t threads[3];
    for (int i = 0; !strcmp(scene, "many") && i < 6; i++)
        i < 3 ? pthread_create(&threads[i], NULL, many_copies, NULL) : pthread_join(threads[i - 3], NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
#endif
