/* Receive buffers whose pages the program takes away. Each rank sends to itself. */
#include "cases.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { BYTES = 1 << 18, OPEN = PROT_READ | PROT_WRITE };
static char outgoing[BYTES];
static MPI_Request request;

static void post(char *buffer) { MPI_Irecv(buffer, BYTES, MPI_BYTE, 0, 0, MPI_COMM_SELF, &request); }

static void deliver(int bytes)
{
    memset(outgoing, outgoing[0] + 1, BYTES);
    MPI_Send(outgoing, bytes, MPI_BYTE, 0, 0, MPI_COMM_SELF);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* It has been received into once, so that the recorder knows it. All are mapped at the start, since the
 * recorder rations its looks at the list of mappings. */
static char *used_buffer(void)
{
    enum { BUFFERS = 9 };
    static char *next;
    if (!next)
        next = mmap(NULL, BUFFERS * BYTES, OPEN, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *buffer = next;
    next += BYTES;
    post(buffer);
    deliver(BYTES);
    return buffer;
}

CASE guarded_while_pending(char *buffer)
{
    int found;
    MPI_Irecv(buffer, BYTES, MPI_BYTE, 0, 0, MPI_COMM_SELF, &request);
    mprotect(buffer, BYTES, PROT_NONE);
    MPI_Iprobe(0, 9, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
    mprotect(buffer, BYTES, OPEN);
    deliver(100);
    CHECK(buffer[0] == outgoing[0]);
    for (int at = 100; at < BYTES; at++)
        CHECK(buffer[at] == outgoing[0] - 1);
}

CASE posted_while_guarded(char *buffer)
{
    mprotect(buffer, BYTES, PROT_NONE);
    post(buffer);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

CASE tail_lost(char *buffer, int unmapped, int while_pending)
{
    if (while_pending)
        post(buffer);
    char *tail = buffer + BYTES / 2;
    CHECK(!(unmapped ? munmap(tail, BYTES / 2) : mprotect(tail, BYTES / 2, PROT_NONE)));
    if (!while_pending)
        post(buffer);
    deliver(100);
}

CASE unmapped_while_pending(void)
{
    char *buffer = mmap(NULL, BYTES, OPEN, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    post(buffer);
    munmap(buffer, BYTES);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* In ways that no wrapper of libc would see. */
CASE taken_quietly(char *buffer, int mapped_over)
{
    post(buffer);
    char *tail = buffer + BYTES / 2;
    if (mapped_over)
        CHECK(mmap(tail, BYTES / 2, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == tail);
    else
        CHECK(!syscall(SYS_mprotect, tail, BYTES / 2, PROT_NONE));
    deliver(100);
}

static atomic_int flickering = 1;

static void *flicker(void *tail)
{
    for (int i = 0; flickering; i++)
        syscall(SYS_mprotect, tail, BYTES / 2, i % 2 ? OPEN : PROT_NONE);
    return NULL;
}

CASE taken_by_another_thread(char *buffer)
{
    pthread_t thread;
    pthread_create(&thread, NULL, flicker, buffer + BYTES / 2);
    for (int i = 0; i < 2000; i++) {
        post(buffer);
        deliver(100);
    }
    flickering = 0;
    pthread_join(thread, NULL);
}

/* The argument is how often to race a watching thread. */
int main(int count, char **words)
{
    start(MPI_THREAD_SINGLE);
    for (int left = count > 1 ? atoi(words[1]) : 0; left; left--)
        unmapped_while_pending();
    guarded_while_pending(used_buffer());
    posted_while_guarded(used_buffer());
    for (int way = 0; way < 4; way++)
        tail_lost(used_buffer(), way & 1, way & 2);
    taken_quietly(used_buffer(), 0);
    taken_quietly(used_buffer(), 1);
    taken_by_another_thread(used_buffer());
    return finish();
}
