/* Preloaded into the probe's ranks. Each word in $FAULTS breaks one MPI call. */
#include <fcntl.h>
#include <mpi.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* mpi4py calls the large-count forms where they exist. */
#if MPI_VERSION >= 4
#define CALL(name) MPI_##name##_c
#define REAL(name) PMPI_##name##_c
typedef MPI_Count count_t;
#else
#define CALL(name) MPI_##name
#define REAL(name) PMPI_##name
typedef int count_t;
#endif

enum { SLOW_MICROSECONDS = 20000 };

static int strikes(const char *fault, int victim) {
    const char *faults = getenv("FAULTS");
    int rank;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank == victim && faults && strstr(faults, fault);
}

static int first_time(void) { return open(getenv("FAULTS_MARKER"), O_CREAT | O_EXCL, 0600) >= 0; }

int CALL(Bcast)(void *buffer, count_t count, MPI_Datatype type, int root, MPI_Comm comm) {
    if (strikes("crash", 0) || (strikes("once", 0) && first_time())) raise(SIGSEGV);
    return REAL(Bcast)(buffer, count, type, root, comm);
}

static void hang(void) {
    /* The worst kind: deaf to SIGTERM, with a child that the launcher does not know of. */
    signal(SIGTERM, SIG_IGN);
    if (fork() == 0) setsid();
    if (getenv("FAULTS_MARKER")) first_time();
    sleep(120);
    _exit(1);
}

int CALL(Ibcast)(void *buffer, count_t count, MPI_Datatype type, int root, MPI_Comm comm,
                 MPI_Request *request) {
    if (getenv("OVERLAPTRACE_DIR") && strikes("traced-dies", 0)) raise(SIGSEGV);
    if (getenv("OVERLAPTRACE_DIR") && strikes("traced-sticks", 1)) hang();
    return REAL(Ibcast)(buffer, count, type, root, comm, request);
}

int CALL(Gather)(const void *mine, count_t count, MPI_Datatype type, void *all, count_t each,
                 MPI_Datatype each_type, int root, MPI_Comm comm) {
    if (strikes("hang", 1)) hang();
    return REAL(Gather)(mine, count, type, all, each, each_type, root, comm);
}

int CALL(Allreduce)(const void *mine, void *total, count_t count, MPI_Datatype type, MPI_Op op,
                    MPI_Comm comm) {
    int code = REAL(Allreduce)(mine, total, count, type, op, comm);
    if (strikes("wrong", 1) && type == MPI_DOUBLE) ((double *)total)[count - 1] += 1;
    if (strikes("slow", 1)) usleep(SLOW_MICROSECONDS);
    return code;
}

int CALL(Scatter)(const void *all, count_t each, MPI_Datatype each_type, void *mine, count_t count,
                  MPI_Datatype type, int root, MPI_Comm comm) {
    if (strikes("error", root)) return MPI_ERR_BUFFER;
    return REAL(Scatter)(all, each, each_type, mine, count, type, root, comm);
}
