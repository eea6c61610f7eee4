/* Steps of posts, work and a wait, for `run --experiment`. Each checks all that it receives.
 *
 *     held CASE [STEPS]
 */
#include "cases.h"

#include <pthread.h>

enum { PARTS = 4, LENGTH = 8192, WORK_US = 400 };

static int outgoing[PARTS][LENGTH], incoming[2][PARTS][LENGTH], step, steps = 42, errors;
static MPI_Request requests[2 * PARTS];
static MPI_Status statuses[2 * PARTS];

static void work(void)
{
    for (double end = MPI_Wtime() + WORK_US * 1e-6; MPI_Wtime() < end;)
        ;
}

static int value(int of, int part) { return 1000 * step + 10 * part + of; }

static void fill(int parts)
{
    for (int part = 0; part < parts; part++)
        outgoing[part][0] = outgoing[part][LENGTH - 1] = value(rank, part);
}

static void check_in(int buffer, int parts)
{
    for (int part = 0; part < parts; part++)
        CHECK(incoming[buffer][part][0] == value(other, part) &&
              incoming[buffer][part][LENGTH - 1] == value(other, part));
}

static void receive(int part, MPI_Request *request)
{
    MPI_Irecv(incoming[0][part], LENGTH, MPI_INT, other, part, WORLD, request);
}

static void send_part(int part, MPI_Request *request)
{
    MPI_Isend(outgoing[part], LENGTH, MPI_INT, other, part, WORLD, request);
}

static void work_and_wait(int count, int parts)
{
    work();
    CHECK(MPI_Waitall(count, requests, statuses) == MPI_SUCCESS);
    check_in(0, parts);
}

CASE wildcard(void)
{
    int count;
    fill(1);
    MPI_Irecv(incoming[0], 2 * LENGTH, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[0]);
    MPI_Isend(outgoing, LENGTH, MPI_INT, other, step, WORLD, &requests[1]);
    CHECK(requests[0] != MPI_REQUEST_NULL && requests[1] != MPI_REQUEST_NULL);
    work_and_wait(2, 1);
    MPI_Get_count(&statuses[0], MPI_INT, &count);
    CHECK(statuses[0].MPI_SOURCE == other && statuses[0].MPI_TAG == step && count == LENGTH);
}

CASE persistent(void)
{
    if (!step) {
        MPI_Recv_init(incoming[0], LENGTH, MPI_INT, other, 0, WORLD, &requests[0]);
        MPI_Send_init(outgoing, LENGTH, MPI_INT, other, 0, WORLD, &requests[1]);
    }
    fill(1);
    MPI_Start(&requests[0]);
    MPI_Start(&requests[1]);
    work();
    for (int left = 2, index; left--;) {
        MPI_Waitany(2, requests, &index, statuses);
        CHECK(index == 1 || (index == 0 && statuses[0].MPI_SOURCE == other));
    }
    check_in(0, 1);
}

CASE collective(void)
{
    fill(1);
    MPI_Iallreduce(outgoing, incoming[0], LENGTH, MPI_INT, MPI_SUM, WORLD, requests);
    work();
    for (int done = 0; !done;)
        MPI_Test(requests, &done, MPI_STATUS_IGNORE);
    CHECK(incoming[0][0][LENGTH - 1] == value(0, 0) + value(1, 0));
}

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
static void partitioned_step(int works_between)
{
    if (!step) {
        MPI_Precv_init(incoming[0], PARTS, LENGTH, MPI_INT, other, 0, WORLD, MPI_INFO_NULL, &requests[0]);
        MPI_Psend_init(outgoing, PARTS, LENGTH, MPI_INT, other, 0, WORLD, MPI_INFO_NULL, &requests[1]);
    }
    MPI_Startall(2, requests);
    fill(PARTS);
    for (int part = 0; part < PARTS; part++) {
        if (works_between)
            work();
        MPI_Pready(part, requests[1]);
    }
    work_and_wait(2, PARTS);
}

CASE partitioned(void) { partitioned_step(0); }

CASE early_partitions(void) { partitioned_step(1); }

CASE persistent_collective(void)
{
    if (!step)
        MPI_Allreduce_init(outgoing, incoming[0], LENGTH, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, requests);
    fill(1);
    MPI_Start(requests);
    work();
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    CHECK(incoming[0][0][LENGTH - 1] == value(0, 0) + value(1, 0));
}
#endif

static int drawn_parts(void)
{
    unsigned drawn = (unsigned)step * 2654435761u;
    return 1 + (int)((drawn ^ drawn >> 15) * 2246822519u >> 30);
}

CASE varying(void)
{
    int parts = drawn_parts();
    fill(parts);
    for (int part = 0; part < parts; part++)
        receive(part, &requests[part]);
    for (int part = 0; part < parts; part++)
        send_part(part, &requests[parts + part]);
    work_and_wait(2 * parts, parts);
}

CASE varying_pairs(void)
{
    int parts = drawn_parts();
    fill(parts);
    for (int part = 0; part < parts; part++) {
        receive(part, &requests[2 * part]);
        send_part(part, &requests[2 * part + 1]);
    }
    work();
    for (int left = 2 * parts, index; left--;)
        MPI_Waitany(2 * parts, requests, &index, MPI_STATUS_IGNORE);
    check_in(0, parts);
}

CASE pipeline(void)
{
    fill(PARTS);
    for (int part = 0; part < PARTS; part++)
        receive(part, &requests[part]);
    for (int part = 0; part < PARTS; part++) {
        work();
        send_part(part, &requests[PARTS + part]);
    }
    work_and_wait(2 * PARTS, PARTS);
}

/* The next step's receive is posted with this one's send, and cannot complete before the next step. */
CASE ahead(void)
{
    static MPI_Request next;
    if (!step)
        MPI_Irecv(incoming[0], LENGTH, MPI_INT, other, 0, WORLD, &next);
    requests[0] = next;
    fill(1);
    if (step + 1 < steps)
        MPI_Irecv(incoming[(step + 1) % 2], LENGTH, MPI_INT, other, 0, WORLD, &next);
    send_part(0, &requests[1]);
    work();
    MPI_Waitall(2, requests, statuses);
    check_in(step % 2, 1);
    MPI_Barrier(WORLD);
}

/* Each rank sends only after its work, so a hold with no deadline would never end. */
CASE late_sender(void)
{
    fill(1);
    receive(0, requests);
    work();
    MPI_Send(outgoing, LENGTH, MPI_INT, other, 0, WORLD);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    check_in(0, 1);
}

/* Rank 1 takes each message only after one that rank 0 sends once it has worked. */
CASE late_receiver(void)
{
    fill(1);
    if (rank) {
        MPI_Recv(NULL, 0, MPI_INT, other, 9, WORLD, MPI_STATUS_IGNORE);
        MPI_Recv(incoming[0], LENGTH, MPI_INT, other, 0, WORLD, MPI_STATUS_IGNORE);
        check_in(0, 1);
        return;
    }
    MPI_Issend(outgoing, LENGTH, MPI_INT, other, 0, WORLD, requests);
    work();
    MPI_Send(NULL, 0, MPI_INT, other, 9, WORLD);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
}

CASE freed_and_cancelled(void)
{
    int cancelled;
    MPI_Request freed, unanswered;
    MPI_Irecv(incoming[1], 1, MPI_INT, other, 77, WORLD, &unanswered);
    fill(1);
    receive(0, requests);
    send_part(0, &freed);
    MPI_Request_free(&freed);
    work_and_wait(1, 1);
    MPI_Cancel(&unanswered);
    MPI_Wait(&unanswered, statuses);
    MPI_Test_cancelled(statuses, &cancelled);
    CHECK(cancelled);
    MPI_Barrier(WORLD);
}

static void count_error(MPI_Comm *comm, int *code, ...)
{
    (void)comm, (void)code;
    errors++;
}

static void truncated_step(int is_handled)
{
    int class;
    MPI_Irecv(incoming[0], 4, MPI_INT, other, 0, WORLD, &requests[0]);
    MPI_Isend(outgoing, 8, MPI_INT, other, 0, WORLD, &requests[1]);
    work();
    CHECK(errors == 0);
    MPI_Error_class(MPI_Wait(&requests[0], statuses), &class);
    CHECK(is_handled ? errors == 1 : class == MPI_ERR_TRUNCATE);
    MPI_Wait(&requests[1], statuses);
    errors = 0;
}

CASE truncated(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    truncated_step(0);
}

CASE handled(void)
{
    MPI_Errhandler handler;
    if (!step) {
        MPI_Comm_create_errhandler(count_error, &handler);
        MPI_Comm_set_errhandler(WORLD, handler);
        MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    }
    truncated_step(1);
}

static void *wait_for_first(void *unused)
{
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    return unused;
}

/* Another thread completes and frees a request while this one is in a hold. */
CASE threads(void)
{
    pthread_t thread;
    fill(1);
    receive(0, &requests[0]);
    pthread_create(&thread, NULL, wait_for_first, NULL);
    send_part(0, &requests[1]);
    work();
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    pthread_join(thread, NULL);
    check_in(0, 1);
}

/* After a hold, the first Test succeeds at once. */
CASE tested_at_once(void)
{
    fill(1);
    receive(0, &requests[0]);
    send_part(0, &requests[1]);
    for (int done = 0; !done;)
        MPI_Testall(2, requests, &done, statuses);
    check_in(0, 1);
    work();
}

CASE small_messages(void)
{
    enum { MANY = 32, SMALL = PARTS * LENGTH / MANY };
    MPI_Request all[2 * MANY];
    for (int i = 0; i < MANY; i++) {
        MPI_Irecv((int *)incoming + i * SMALL, SMALL, MPI_INT, other, i, WORLD, &all[i]);
        MPI_Isend((int *)outgoing + i * SMALL, SMALL, MPI_INT, other, i, WORLD, &all[MANY + i]);
    }
    work();
    MPI_Waitall(2 * MANY, all, MPI_STATUSES_IGNORE);
}

CASE blocking(void)
{
    work();
    MPI_Allreduce(outgoing, incoming[0], LENGTH, MPI_INT, MPI_SUM, WORLD);
}

int main(int argc, char **argv)
{
#define NAMED(name)                                                                                          \
    {                                                                                                        \
        #name, name                                                                                          \
    }
    static const struct {
        const char *name;
        void (*step)(void);
    } cases[] = {
        NAMED(wildcard),
        NAMED(persistent),
        NAMED(collective),
        NAMED(varying),
        NAMED(varying_pairs),
        NAMED(pipeline),
        NAMED(ahead),
        NAMED(late_sender),
        NAMED(late_receiver),
        NAMED(freed_and_cancelled),
        NAMED(truncated),
        NAMED(handled),
        NAMED(threads),
        NAMED(blocking),
        NAMED(tested_at_once), NAMED(small_messages),
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
        NAMED(partitioned),
        NAMED(early_partitions),
        NAMED(persistent_collective),
#endif
    };
    start(strcmp(argv[1], "threads") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE);
    steps = argc > 2 ? atoi(argv[2]) : steps;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        while (!strcmp(argv[1], cases[i].name) && step < steps) {
            cases[i].step();
            step++;
        }
    CHECK(step == steps);
    for (int i = 0; i < 2 && (strstr(argv[1], "persistent") || strstr(argv[1], "partition")); i++)
        if (requests[i])
            MPI_Request_free(&requests[i]);
    return finish();
}
