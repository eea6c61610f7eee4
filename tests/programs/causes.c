/* Programs that each have one real cause of lost time, and the same with the report's remedy applied.
 *
 *     causes NAME [fixed] [PERCENT OF THE STEPS]
 *
 * A comment with the program's name marks the line that its finding must name. */
#define _GNU_SOURCE
#include "cases.h"

#include <pthread.h>
#include <sched.h>
#include <time.h>

enum { MOST = 1 << 20 };
static int fixed, step, left, right;
static double field[MOST], ghost[MOST], out[MOST], in[MOST];
static MPI_Request requests[1 << 14];

static void work(double ms)
{
    for (double end = MPI_Wtime() + ms * 1e-3; MPI_Wtime() < end;) {}
}

/* It counts CPU time, and so takes longer on a shared core. */
static void *crunch(void *ms)
{
    double now, end = 0;
    do {
        struct timespec time;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
        now = time.tv_sec * 1e3 + time.tv_nsec * 1e-6;
        end = end ? end : now + *(double *)ms;
    } while (now < end);
    return NULL;
}

static void work_and_poll(double ms, MPI_Request *request)
{
    for (int slice = 0, done; slice < 10 * ms; slice++) {
        work(0.1);
        if (fixed && request)
            MPI_Test(request, &done, MPI_STATUS_IGNORE);
        else if (fixed)
            MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &done, MPI_STATUS_IGNORE);
    }
}

static void swap(int count)
{
    MPI_Sendrecv(out, count, MPI_DOUBLE, right, 0, in, count, MPI_DOUBLE, left, 0, WORLD, MPI_STATUS_IGNORE);
}

CASE cells_nonblocking(void)
{
    int messages = fixed ? 1 : 600, count = fixed ? 3 * 600 : 3;
    for (int i = 0; i < messages; i++)
        MPI_Irecv(&in[3 * i], count, MPI_DOUBLE, left, i, WORLD, &requests[i]);
    for (int i = 0; i < messages; i++)
        MPI_Isend(&out[3 * i], count, MPI_DOUBLE, right, i, WORLD, &requests[messages + i]); /* cells_nonblocking */
    MPI_Waitall(2 * messages, requests, MPI_STATUSES_IGNORE);
    work(0.5);
}

CASE rows_both_ways(void)
{
    MPI_Status status;
    int count = fixed ? 16 * 400 : 16;
    for (int i = 0; i < (fixed ? 1 : 400); i++) {
        double *from = &out[16 * i], *to = &in[16 * i];
        MPI_Sendrecv(from, count, MPI_DOUBLE, left, 0, to, count, MPI_DOUBLE, right, 0, WORLD, &status); /* rows_both_ways */
        MPI_Sendrecv(from, count, MPI_DOUBLE, right, 1, to, count, MPI_DOUBLE, left, 1, WORLD, &status);
    }
    work(1);
}

static MPI_Win window_on_ghost(void)
{
    static MPI_Win window;
    if (!step)
        MPI_Win_create(ghost, 1 << 16, sizeof *ghost, MPI_INFO_NULL, WORLD, &window);
    return window;
}

CASE single_puts(void)
{
    MPI_Win window = window_on_ghost();
    int count = fixed ? 1000 : 1;
    MPI_Win_fence(0, window);
    for (int i = 0; i < 1000; i += count)
        MPI_Put(&out[i], count, MPI_DOUBLE, right, i, count, MPI_DOUBLE, window); /* single_puts */
    MPI_Win_fence(0, window);
    work(1);
}

CASE sums_and_maxima(void)
{
    int count = fixed ? 200 : 1;
    work(0.5);
    for (int i = 0; i < 200; i += count) {
        MPI_Allreduce(&out[i], &in[i], count, MPI_DOUBLE, MPI_SUM, WORLD); /* sums_and_maxima */
        MPI_Allreduce(&field[i], &ghost[i], count, MPI_DOUBLE, MPI_MAX, WORLD);
    }
}

CASE parameters(void)
{
    int count = fixed ? 2000 : 2;
    for (int i = 0; i < 2000; i += count)
        MPI_Bcast(&in[i], count, MPI_DOUBLE, 0, WORLD); /* parameters */
    work(0.5);
}

CASE one_channel_of_an_image(void)
{
    enum { COUNT = 1 << 16 };
    short *image = (short *)field, *theirs = (short *)ghost, *from = (short *)out, *to = (short *)in;
    static MPI_Datatype type;
    if (!step) {
        MPI_Type_create_subarray(2, (int[]){COUNT, 3}, (int[]){COUNT, 1}, (int[]){0, 0}, MPI_ORDER_C, MPI_SHORT, &type);
        MPI_Type_commit(&type);
    }
    if (fixed) {
        for (int i = 0; i < size * COUNT; i++)
            from[i] = image[3 * i];
        MPI_Alltoall(from, COUNT, MPI_SHORT, to, COUNT, MPI_SHORT, WORLD);
        for (int i = 0; i < size * COUNT; i++)
            theirs[3 * i] = to[i];
    } else
        MPI_Alltoall(image, 1, type, theirs, 1, type, WORLD); /* one_channel_of_an_image */
    work(1);
}

CASE particles(void)
{
    enum { COUNT = 40000 };
    static struct particle {
        double mass;
        int unsent, kind;
    } own[COUNT], theirs[COUNT];
    static MPI_Datatype type;
    if (!step) {
        MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 12}, (MPI_Datatype[]){MPI_DOUBLE, MPI_INT}, &type);
        MPI_Type_commit(&type);
    }
    if (fixed) {
        for (int i = 0; i < COUNT; i++) {
            out[i] = own[i].mass;
            ((int *)&out[COUNT])[i] = own[i].kind;
        }
        swap(COUNT * 3 / 2);
        for (int i = 0; i < COUNT; i++) {
            theirs[i].mass = in[i];
            theirs[i].kind = ((int *)&in[COUNT])[i];
        }
    } else
        MPI_Sendrecv(own, COUNT, type, right, 0, theirs, COUNT, type, left, 0, WORLD, MPI_STATUS_IGNORE); /* particles */
    work(1);
}

CASE shuffled_tags(void)
{
    enum { COUNT = 6007 };
    for (int i = 0; rank == 1 && i < COUNT; i++)
        MPI_Send(&out[i], 1, MPI_DOUBLE, 0, i, WORLD);
    MPI_Barrier(WORLD);
    for (int i = 0; rank == 0 && i < COUNT; i++) {
        int tag = fixed ? i : i * 2311 % COUNT;
        MPI_Irecv(&in[tag], 1, MPI_DOUBLE, 1, tag, WORLD, &requests[i]); /* shuffled_tags */
    }
    MPI_Waitall(COUNT * (rank == 0), requests, MPI_STATUSES_IGNORE);
    work(20);
    MPI_Barrier(WORLD);
}

CASE pieces_in_turn(void)
{
    for (int i = 0; i < 6; i++) {
        if (rank == 1) {
            work(1);
            MPI_Send(&out[i], 1, MPI_DOUBLE, 0, i, WORLD);
        } else
            MPI_Irecv(&in[i], 1, MPI_DOUBLE, 1, i, WORLD, &requests[i]);
    }
    for (int done = fixed || rank == 1; !done;)
        MPI_Testall(6, requests, &done, MPI_STATUSES_IGNORE); /* pieces_in_turn */
    for (int i = 0, which; rank == 0 && i < 6; i++) {
        if (fixed)
            MPI_Waitany(6, requests, &which, MPI_STATUS_IGNORE);
        work(0.8);
    }
    MPI_Bcast(in, 1, MPI_DOUBLE, 0, WORLD);
}

/* The producers sleep, so that two cores are enough. */
CASE in_order_of_rank(void)
{
    if (rank) {
        usleep(4000 * (size - rank));
        MPI_Send(out, 64, MPI_DOUBLE, 0, 0, WORLD);
    }
    for (int source = 1; rank == 0 && source < size; source++) {
        MPI_Recv(in, 64, MPI_DOUBLE, fixed ? MPI_ANY_SOURCE : source, 0, WORLD, MPI_STATUS_IGNORE); /* in_order_of_rank */
        work(4);
    }
    MPI_Ibcast(in, 1, MPI_DOUBLE, 0, WORLD, requests);
    for (int done = 0; MPI_Test(requests, &done, MPI_STATUS_IGNORE), !done;)
        usleep(100);
}

static void bind_to(int first, int count)
{
    static cpu_set_t allowed;
    cpu_set_t own = {0};
    if (!CPU_COUNT(&allowed))
        sched_getaffinity(getppid(), sizeof allowed, &allowed);
    for (int cpu = 0, number = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && number++ >= first && number <= first + count)
            CPU_SET(cpu, &own);
    CHECK(!sched_setaffinity(0, sizeof own, &own));
}

CASE ranks_on_one_core(void)
{
    if (!step)
        bind_to(fixed ? rank : 0, 1);
    crunch(&(double){8});
    MPI_Allreduce(out, in, 8, MPI_DOUBLE, MPI_SUM, WORLD); /* ranks_on_one_core */
}

CASE threads_on_one_core(void)
{
    pthread_t helper;
    double ms = 10;
    if (!step)
        bind_to(0, fixed ? 2 : 1);
    pthread_create(&helper, NULL, crunch, &ms);
    crunch(&ms);
    pthread_join(helper, NULL);
    MPI_Allreduce(out, in, 8, MPI_DOUBLE, MPI_SUM, WORLD); /* threads_on_one_core */
}

CASE busy_target(void)
{
    MPI_Win window = window_on_ghost();
    if (!step)
        MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
    if (rank == 0) {
        work(0.5);
        MPI_Fetch_and_op(out, in, MPI_DOUBLE, 1, 0, MPI_SUM, window); /* busy_target */ MPI_Win_flush(1, window);
        work(4);
    } else
        work_and_poll(6, NULL);
    MPI_Barrier(WORLD);
}

CASE busy_receiver(void)
{
    if (rank == 0) {
        work(0.5);
        MPI_Issend(out, 32, MPI_DOUBLE, 1, 0, WORLD, requests);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
        work(5);
    } else {
        MPI_Irecv(in, 32, MPI_DOUBLE, 0, 0, WORLD, requests); /* busy_receiver */
        work_and_poll(6, requests);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
    }
    MPI_Allreduce(out, in, 1, MPI_DOUBLE, MPI_SUM, WORLD);
}

CASE busy_member(void)
{
    work(0.5 * (rank == 0));
    MPI_Iallreduce(out, in, 1 << 14, MPI_DOUBLE, MPI_SUM, WORLD, requests); /* busy_member */
    if (rank == 1)
        work_and_poll(8, requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    work(6 * (rank == 0));
    MPI_Barrier(WORLD);
}

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
CASE late_partitions(void)
{
    if (!step && rank == 0)
        MPI_Psend_init(out, 8, 512, MPI_DOUBLE, 1, 0, WORLD, MPI_INFO_NULL, requests);
    else if (!step)
        MPI_Precv_init(in, 8, 512, MPI_DOUBLE, 0, 0, WORLD, MPI_INFO_NULL, requests);
    MPI_Start(requests);
    work(4 * (rank == 0 && !fixed));
    if (rank == 0)
        MPI_Pready_range(0, 7, *requests); /* late_partitions */
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    work(rank == 0 ? 4 * fixed : 6);
    MPI_Allreduce(out, in, 1, MPI_DOUBLE, MPI_SUM, WORLD);
}
#endif

CASE barrier_between_phases(void)
{
    work(rank == 0 ? 3 : 1);
    if (!fixed)
        MPI_Barrier(WORLD); /* barrier_between_phases */
    work(rank == 0 ? 1 : 3);
    swap(64);
}

CASE barrier_in_each_step(void)
{
    work(step % size == rank ? 3 : 1);
    if (!fixed)
        MPI_Barrier(WORLD); /* barrier_in_each_step */
}

CASE split_in_each_step(void)
{
    static MPI_Comm row;
    if (!fixed || !step)
        MPI_Comm_split(WORLD, 0, -rank, &row); /* split_in_each_step */
    work(0.05);
    MPI_Allreduce(out, in, 1, MPI_DOUBLE, MPI_SUM, row);
    if (!fixed)
        MPI_Comm_free(&row);
}

CASE window_in_each_step(void)
{
    static MPI_Win window;
    double *base;
    if (!fixed || !step)
        MPI_Win_allocate(1 << 16, sizeof *base, MPI_INFO_NULL, WORLD, &base, &window); /* window_in_each_step */
    MPI_Win_fence(0, window);
    MPI_Put(out, 64, MPI_DOUBLE, right, 0, 64, MPI_DOUBLE, window);
    MPI_Win_fence(0, window);
    if (!fixed)
        MPI_Win_free(&window);
    work(0.5);
}

/* For two hosts. The work is a sleep, so that on any machine a core is free for a progress thread. */
CASE large_exchange(void)
{
    MPI_Irecv(in, MOST, MPI_DOUBLE, left, 0, WORLD, &requests[0]);
    MPI_Isend(out, MOST, MPI_DOUBLE, right, 0, WORLD, &requests[1]);
    usleep(70000);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

#define PROGRAM(name, steps) {#name, name, steps}
static const struct {
    const char *name;
    void (*step)(void);
    int steps;
} programs[] = {
    PROGRAM(cells_nonblocking, 300),
    PROGRAM(rows_both_ways, 250),
    PROGRAM(single_puts, 200),
    PROGRAM(sums_and_maxima, 500),
    PROGRAM(parameters, 500),
    PROGRAM(one_channel_of_an_image, 200),
    PROGRAM(particles, 200),
    PROGRAM(shuffled_tags, 10),
    PROGRAM(pieces_in_turn, 50),
    PROGRAM(in_order_of_rank, 40),
    PROGRAM(ranks_on_one_core, 40),
    PROGRAM(threads_on_one_core, 30),
    PROGRAM(busy_target, 50),
    PROGRAM(busy_receiver, 50),
    PROGRAM(busy_member, 40),
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
    PROGRAM(late_partitions, 50),
#endif
    PROGRAM(barrier_between_phases, 80),
    PROGRAM(barrier_in_each_step, 160),
    PROGRAM(split_in_each_step, 5000),
    PROGRAM(window_in_each_step, 400),
    PROGRAM(large_exchange, 20),
};

int main(int count, char **words)
{
    start(MPI_THREAD_SINGLE);
    CHECK(count > 1);
    fixed = count > 2 && !strcmp(words[2], "fixed");
    int percent = count > 2 + fixed ? atoi(words[2 + fixed]) : 100;
    size_t chosen = 0;
    while (strcmp(programs[chosen].name, words[1]))
        CHECK(++chosen < sizeof programs / sizeof *programs);
    left = (rank + size - 1) % size;
    right = (rank + 1) % size;
    MPI_Barrier(WORLD);
    double began = MPI_Wtime();
    for (step = 0; step < programs[chosen].steps * percent / 100; step++)
        programs[chosen].step();
    MPI_Allreduce(out, in, 1, MPI_DOUBLE, MPI_SUM, WORLD);
    if (rank == 0)
        printf("elapsed %.4f\n", MPI_Wtime() - began);
    return finish();
}
