/* Large receives into awkward buffers, on one rank or two. Each case checks every byte that it owns, so
 * a marker left behind, or planted outside the type map, ends the job. */
#include "cases.h"

#include <sys/mman.h>

enum { WORDS = 1 << 15, BYTES = 8 * WORDS, OLD = 0x11, NEW = 0x77 };
static unsigned char sent[BYTES], buffer[BYTES], expected[BYTES];
static useconds_t pause_us;

static void check_filled(const unsigned char *bytes, int received)
{
    for (int i = 0; i < BYTES; i++)
        CHECK(bytes[i] == (i < received ? NEW : OLD));
}

static MPI_Request post(void *into)
{
    MPI_Request request;
    MPI_Irecv(into, BYTES, MPI_BYTE, other, 0, WORLD, &request);
    return request;
}

static void deliver(MPI_Request *request, int bytes)
{
    MPI_Barrier(WORLD);
    MPI_Send(sent, bytes, MPI_BYTE, other, 0, WORLD);
    MPI_Wait(request, MPI_STATUS_IGNORE);
    usleep(pause_us);
}

static unsigned char *mapped(void)
{
    void *pages = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memset(pages, OLD, BYTES);
}

/* MPI_Unpack, which is not watched, says which bytes the receive may change. */
static void receive_as(MPI_Datatype type, int count, int offset)
{
    int bytes, position = 0;
    MPI_Request request;
    MPI_Type_commit(&type);
    MPI_Type_size(type, &bytes);
    memset(buffer, OLD, BYTES);
    memset(expected, OLD, BYTES);
    MPI_Unpack(sent, BYTES, &position, expected + offset, count, type, MPI_COMM_SELF);
    MPI_Irecv(buffer + offset, count, type, other, 0, WORLD, &request);
    MPI_Type_free(&type);
    for (int i = 0; i < BYTES; i++)
        CHECK(expected[i] == NEW || buffer[i] == OLD);
    deliver(&request, bytes * count);
    CHECK(!memcmp(buffer, expected, BYTES));
}

static void derived_types(void)
{
    MPI_Datatype type, inner;
    int lengths[] = {1500, 0, 1100}, starts[] = {9000, 5, 100};
    MPI_Aint addresses[] = {72000, 40, 808};
    MPI_Type_vector(4096, 1, 3, MPI_DOUBLE, &type);
    receive_as(type, 2, 0);
    MPI_Type_vector(8192, 1, -2, MPI_INT, &type);
    receive_as(type, 1, BYTES - 4);
    MPI_Type_create_hvector(3000, 3, 20, MPI_SHORT, &type);
    receive_as(type, 1, 2);
    MPI_Type_indexed(3, lengths, starts, MPI_DOUBLE, &type);
    receive_as(type, 2, 0);
    MPI_Type_create_hindexed(3, lengths, addresses, MPI_DOUBLE, &type);
    receive_as(type, 1, 0);
    MPI_Type_create_indexed_block(2, 1100, (int[]){5000, 7}, MPI_DOUBLE, &type);
    receive_as(type, 1, 0);
    MPI_Type_create_hindexed_block(2, 1100, (MPI_Aint[]){50000, 8}, MPI_DOUBLE, &type);
    receive_as(type, 1, 0);
    for (int fortran = 0; fortran < 2; fortran++) {
        MPI_Type_create_subarray(3, (int[]){20, 30, 40}, (int[]){18, 7, 25}, (int[]){1, 20, 3},
                                 fortran ? MPI_ORDER_FORTRAN : MPI_ORDER_C, MPI_DOUBLE, &type);
        receive_as(type, 1, 0);
    }
    MPI_Type_create_struct(2, (int[]){1, 2}, (MPI_Aint[]){16, 0}, (MPI_Datatype[]){MPI_DOUBLE, MPI_INT},
                           &inner);
    MPI_Type_create_resized(inner, -8, 40, &type);
    receive_as(type, 2000, 8);
    MPI_Type_contiguous(2000, inner, &type);
    MPI_Type_free(&inner);
    MPI_Type_dup(type, &inner);
    MPI_Type_free(&type);
    receive_as(inner, 1, 0);
#if MPI_VERSION >= 4
    MPI_Type_create_subarray_c(2, (MPI_Count[]){100, 200}, (MPI_Count[]){90, 50}, (MPI_Count[]){3, 140},
                               MPI_ORDER_FORTRAN, MPI_DOUBLE, &type);
    receive_as(type, 1, 0);
    MPI_Type_indexed_c(2, (MPI_Count[]){1500, 1100}, (MPI_Count[]){9000, 100}, MPI_DOUBLE, &type);
    receive_as(type, 1, 0);
#endif
}

CASE unusual_type(void)
{
    MPI_Request request;
    MPI_Datatype type;
    MPI_Type_create_darray(2, 1, 1, (int[]){WORDS}, (int[]){MPI_DISTRIBUTE_CYCLIC}, (int[]){3}, (int[]){2},
                           MPI_ORDER_C, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    MPI_Irecv(memset(buffer, OLD, BYTES), 1, type, other, 0, WORLD, &request);
    check_filled(buffer, 0);
    deliver(&request, 0);
    MPI_Type_free(&type);
}

CASE short_messages(void)
{
    int sizes[] = {BYTES, BYTES - 3, BYTES / 2, 5, 0};
    MPI_Request request;
    MPI_Recv_init(buffer, BYTES, MPI_BYTE, other, 0, WORLD, &request);
    for (int i = 0; i < 5; i++) {
        memset(buffer, OLD, BYTES);
        MPI_Start(&request);
        deliver(&request, sizes[i]);
        check_filled(buffer, sizes[i]);
    }
    MPI_Request_free(&request);
}

CASE repeated_data(void)
{
    MPI_Request request;
    MPI_Irecv(memset(buffer, NEW, BYTES), BYTES, MPI_BYTE, other, 0, WORLD, &request);
    deliver(&request, BYTES);
    check_filled(buffer, BYTES);
}

static void cancelled_and_freed(void)
{
    MPI_Request request = post(memset(buffer, OLD, BYTES));
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_filled(buffer, 0);

    request = post(buffer);
    MPI_Request_free(&request);
    MPI_Barrier(WORLD);
    MPI_Ssend(sent, 100, MPI_BYTE, other, 0, WORLD);
    MPI_Barrier(WORLD);
    check_filled(buffer, 100);
}

static int wait_inside(MPI_Comm comm, int key, void *request, void *state)
{
    (void)comm, (void)key, (void)state;
    deliver(request, 100);
    return MPI_SUCCESS;
}

/* The recorder does not follow calls from a callback. The next receive gets the same handle. */
static void completed_in_callback(void)
{
    int key;
    MPI_Request request = post(memset(buffer, OLD, BYTES));
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, wait_inside, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, &request);
    MPI_Comm_delete_attr(MPI_COMM_SELF, key);
    check_filled(buffer, 100);
    MPI_Irecv(memset(buffer, OLD, BYTES), BYTES, MPI_BYTE, other, 0, WORLD, &request);
    deliver(&request, 200);
    check_filled(buffer, 200);
}

CASE unreadable_pages(void)
{
    MPI_Request request;
    unsigned char *pages = mapped();
    mprotect(pages + BYTES / 2, BYTES / 2, PROT_NONE);
    MPI_Irecv(pages, BYTES, MPI_BYTE, other, 0, WORLD, &request);
    deliver(&request, 100);
    CHECK(pages[99] == NEW && pages[100] == OLD);
}

static void buffers_freed_early(void)
{
    int done;
    unsigned char *pages[] = {mapped(), mapped(), mapped()};
    MPI_Request cancelled = post(pages[0]), tested = post(pages[1]);
    post(pages[2]); /* dropped, and still pending at MPI_Finalize */
    munmap(pages[0], BYTES);
    MPI_Cancel(&cancelled);
    MPI_Wait(&cancelled, MPI_STATUS_IGNORE);
    munmap(pages[1], BYTES);
    usleep(1000);
    MPI_Test(&tested, &done, MPI_STATUS_IGNORE);
    munmap(pages[2], BYTES);
    MPI_Barrier(WORLD);
}

int main(int argc, char **argv)
{
    pause_us = argc > 1 ? (useconds_t)atoi(argv[1]) : 0;
    start(MPI_THREAD_SINGLE);
    other %= size;
    memset(sent, NEW, BYTES);
    derived_types();
    unusual_type();
    short_messages();
    repeated_data();
    cancelled_and_freed();
    completed_in_callback();
    unreadable_pages();
    buffers_freed_early();
    return finish();
}
