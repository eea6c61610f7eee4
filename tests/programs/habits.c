/* usage: habits CASE. Things that programs do around their MPI calls, on two ranks. */
#include "cases.h"

#include <sys/resource.h>
#include <sys/wait.h>

static void exchange(int tag)
{
    int value = tag;
    MPI_Sendrecv_replace(&value, 1, MPI_INT, other, tag, other, tag, WORLD, MPI_STATUS_IGNORE);
    CHECK(value == tag);
}

static void forks(void)
{
    int status, unused;
    exchange(1);
    pid_t child = fork();
    if (child == 0) {
        for (int i = 0; i < 5000; i++)
            MPI_Initialized(&unused);
        _exit(7);
    }
    waitpid(child, &status, 0);
    printf("child %d, shell %d\n", WEXITSTATUS(status), WEXITSTATUS(system("exit 9")));
    exchange(2);
}

static void polls(void)
{
    int value, done;
    MPI_Request request;
    MPI_Irecv(&value, 1, MPI_INT, other, 0, WORLD, &request);
    for (int i = 0; rank == 0 && i < 5000000; i++) {
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        MPI_Iprobe(other, 1, WORLD, &done, MPI_STATUS_IGNORE);
    }
    if (rank == 0)
        MPI_Send(&rank, 1, MPI_INT, other, 0, WORLD);
    for (done = !rank; !done; usleep(1000))
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Send(&rank, 1, MPI_INT, other, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Message n has n ints. Rank 1 is paused for messages 2 and 3, and rank 0 for 3 and 4. */
static void pauses(void)
{
    int data[8] = {0};
    MPI_Request request;
    for (int n = 1; n <= 6; n++) {
        int paused = n == 3 || n == (rank ? 2 : 4);
        MPI_Pcontrol(!paused);
        if (rank == 1 && n == 2) {
            MPI_Irecv(data, 8, MPI_INT, 0, 0, WORLD, &request);
            MPI_Cancel(&request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
        MPI_Bcast(data, n, MPI_INT, 1, WORLD);
        if (rank == 0)
            MPI_Send(data, n, MPI_INT, 1, 0, WORLD);
        else
            MPI_Recv(data, 8, MPI_INT, n == 3 ? MPI_ANY_SOURCE : 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
}

/* About 2 MiB of trace on each rank. */
static void long_run(void)
{
    for (int i = 0; i < 64000; i++)
        i % 6400 ? (void)MPI_Comm_rank(WORLD, &rank) : exchange(i / 6400);
}

static void counts_descriptors(void)
{
    FILE *own = tmpfile();
    int lowest_free = dup(0);
    close(lowest_free);
    long_run();
    printf("own file %ld, same descriptor %d\n", ftell(own), dup(0) == lowest_free);
}

/* After MPI_Init, whose own shared-memory files are larger. */
static void limits_file_size(void)
{
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100000, 100000});
    long_run();
}

/* As someone might who wants the space back. */
static void truncates_the_trace(void)
{
    char command[] = "truncate --size 0 \"$OVERLAPTRACE_DIR\"/*";
    long_run();
    MPI_Barrier(WORLD);
    CHECK(rank || !system(command));
    MPI_Barrier(WORLD);
    long_run();
}

static void hoards_descriptors(void)
{
    enum { MOST = 200 };
    struct rlimit before;
    int held[MOST], count = 0;
    getrlimit(RLIMIT_NOFILE, &before);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){MOST, before.rlim_max});
    while ((held[count] = dup(0)) >= 0)
        count++;
    for (int i = 0; i < 4; i++)
        long_run();
    while (count)
        close(held[--count]);
    setrlimit(RLIMIT_NOFILE, &before);
}

CASE streams(void)
{
    static char out[1 << 14], in[1 << 14];
    for (int i = 1; i <= 50000; i++) {
        MPI_Request request;
        memset(out, i % 2 + 1, sizeof out);
        MPI_Irecv(in, sizeof in, MPI_BYTE, 0, 0, MPI_COMM_SELF, &request);
        MPI_Send(out, sizeof out, MPI_BYTE, 0, 0, MPI_COMM_SELF);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

int main(int count, char **words)
{
    CHECK(count == 2);
    start(MPI_THREAD_SINGLE);
    struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"forks", forks},
                 {"polls", polls},
                 {"pauses", pauses},
                 {"long", long_run},
                 {"limited", limits_file_size},
                 {"truncates", truncates_the_trace},
                 {"streams", streams},
                 {"hoards", hoards_descriptors},
                 {"descriptors", counts_descriptors}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        if (!strcmp(words[1], cases[i].name))
            cases[i].run();
    if (size > 1)
        exchange(99);
    return finish();
}
