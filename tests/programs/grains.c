/* Sends one message of each datatype to itself, with the tag that the test knows it by. */
#include "cases.h"

static char from[1 << 20], to[1 << 20];

static void send(int tag, MPI_Datatype type, int count)
{
    int bytes;
    MPI_Type_size(type, &bytes);
    MPI_Sendrecv(from + 4096, count, type, 0, tag, to, count * bytes, MPI_BYTE, 0, tag, MPI_COMM_SELF,
                 MPI_STATUS_IGNORE);
}

static void once(int tag, MPI_Datatype *type, int count)
{
    MPI_Type_commit(type);
    send(tag, *type, count);
    MPI_Type_free(type);
}

static void partitions(void)
{
#if MPI_VERSION >= 4
    MPI_Request requests[2];
    MPI_Precv_init(to, 2, 8, MPI_BYTE, 0, 0, MPI_COMM_SELF, MPI_INFO_NULL, &requests[0]);
    MPI_Psend_init(from, 2, 8, MPI_BYTE, 0, 0, MPI_COMM_SELF, MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests);
    for (int part = 0; part < 2; part++)
        MPI_Pready(part, requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < 2; i++)
        MPI_Request_free(&requests[i]);
#endif
}

int main(int count, char **words)
{
    start(MPI_THREAD_SINGLE);
    MPI_Datatype type, inner;
    MPI_Type_vector(100, 2, 5, MPI_INT, &type);
    once(1, &type, 1);
    MPI_Type_vector(100, 2, 2, MPI_INT, &type);
    once(2, &type, 3);
    MPI_Type_indexed(4, (int[]){1, 3, 0, 4}, (int[]){0, 1, 50, 10}, MPI_DOUBLE, &type);
    once(3, &type, 1);
    MPI_Type_create_subarray(3, (int[]){8, 10, 6}, (int[]){4, 2, 6}, (int[]){1, 1, 0}, MPI_ORDER_C, MPI_FLOAT,
                             &type);
    once(4, &type, 1);
    MPI_Type_create_subarray(2, (int[]){10, 20}, (int[]){1, 20}, (int[]){3, 0}, MPI_ORDER_FORTRAN, MPI_DOUBLE,
                             &type);
    once(5, &type, 1);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 12}, (MPI_Datatype[]){MPI_DOUBLE, MPI_INT},
                           &type);
    once(6, &type, 10);
    MPI_Type_create_resized(MPI_DOUBLE, 0, 24, &type);
    once(7, &type, 10);
    MPI_Type_create_hvector(10, 1, -16, MPI_SHORT, &inner);
    MPI_Type_commit(&inner);
    MPI_Type_dup(inner, &type);
    MPI_Type_free(&inner);
    send(8, type, 1);
    /* Twice, since the second is sent with the type at hand. */
    for (int tag = 9; tag < 11; tag++) {
        MPI_Request request;
        MPI_Irecv(to, 20, MPI_BYTE, 0, tag, MPI_COMM_SELF, &request);
        MPI_Send(from + 4096, 1, type, 0, tag, MPI_COMM_SELF);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Allgather(from + 4096, 1, type, to, 10, MPI_SHORT, MPI_COMM_SELF);
    MPI_Type_free(&type);
    MPI_Type_contiguous(5, MPI_INT, &type);
    once(11, &type, 4);
    MPI_Type_vector(0, 1, 2, MPI_INT, &type);
    once(12, &type, 1);
    /* Forty of one large type are too much to decode. */
    static int places[20000], ones[40];
    static MPI_Aint starts[40];
    MPI_Datatype members[40];
    for (int i = 0; i < 20000; i++)
        places[i] = 2 * i;
    MPI_Type_create_indexed_block(20000, 1, places, MPI_CHAR, &inner);
    for (int i = 0; i < 40; i++)
        ones[i] = 1, members[i] = inner;
    for (int blocks = 2; blocks <= 40; blocks += 38) {
        MPI_Type_create_struct(blocks, ones, starts, members, &type);
        once(100 + blocks, &type, 1);
    }
    if (count > 1 && !strcmp(words[1], "partitions"))
        partitions();
    return finish();
}
