/* usage: fibers HOW. Two user-level threads that yield from inside MPI_Waitall, by a request's callback.
 * HOW places their stacks: `rising`, `falling`, `carved` from the main one, or `moving` between threads. */
#include "cases.h"

#include <pthread.h>
#include <ucontext.h>

enum { STACK_BYTES = 1 << 19, ROUNDS = 50 };
static ucontext_t scheduler, fibers[2];
static int running, unfinished = 2;

static int yield(void *unused, MPI_Status *status)
{
    (void)unused;
    swapcontext(&fibers[running], &scheduler);
    MPI_Status_set_elements(status, MPI_BYTE, 0);
    return MPI_Status_set_cancelled(status, 0);
}

static int ignore_free(void *unused) { return (void)unused, 0; }

static int ignore_cancel(void *unused, int complete) { return (void)unused, (void)complete, 0; }

static void work(void)
{
    int tag = running, out[8] = {0}, in[8];
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Request requests[3];
        MPI_Irecv(in, 8, MPI_INT, other, tag, WORLD, requests);
        MPI_Isend(out, tag + 1, MPI_INT, other, tag, WORLD, requests + 1);
        MPI_Grequest_start(yield, ignore_free, ignore_cancel, NULL, requests + 2);
        MPI_Grequest_complete(requests[2]);
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    }
    unfinished--;
}

static void *take_turn(void *unused)
{
    swapcontext(&scheduler, &fibers[running]);
    return unused;
}

int main(int count, char **words)
{
    CHECK(count == 2);
    int moves = !strcmp(words[1], "moving");
    start(moves ? MPI_THREAD_SERIALIZED : MPI_THREAD_SINGLE);
    char carved[2 * STACK_BYTES], *stacks = strcmp(words[1], "carved") ? malloc(sizeof carved) : carved;
    for (int i = 0; i < 2; i++) {
        getcontext(&fibers[i]);
        int place = !strcmp(words[1], "rising") ? i : !i;
        fibers[i].uc_stack = (stack_t){.ss_sp = stacks + place * STACK_BYTES, .ss_size = STACK_BYTES};
        fibers[i].uc_link = &scheduler;
        makecontext(&fibers[i], work, 0);
    }
    for (int turn = 0; unfinished; turn++) {
        pthread_t thread;
        running = turn % 2;
        if (moves && turn % 3 == 1)
            pthread_create(&thread, NULL, take_turn, NULL), pthread_join(thread, NULL);
        else
            take_turn(NULL);
    }
    return finish();
}
