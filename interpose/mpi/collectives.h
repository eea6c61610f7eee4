/* How many bytes a collective sends and receives on this rank. A rank's own block counts on both sides,
 * so a call gives the same figures in place as not. Arguments that MPI ignores are never looked at. */
#pragma once

#include "mpi/operations.h"

enum shape {
    SHAPE_BARRIER,
    SHAPE_BCAST,
    SHAPE_GATHER,
    SHAPE_SCATTER,
    SHAPE_ALLGATHER,
    SHAPE_ALLTOALL,
    SHAPE_REDUCE,
    SHAPE_ALLREDUCE,
    SHAPE_EXSCAN,
    SHAPE_REDUCE_SCATTER,
    SHAPE_NEIGHBOR_ALLGATHER,
    SHAPE_NEIGHBOR_ALLTOALL,
};

/* One side of a collective: a block for each peer, all alike or described by arrays. */
struct blocks {
    word address;
    int64_t count;
    word counts; /* int, or MPI_Count if `large`; 0 where `count` applies */
    bool large;
    word datatype, datatypes;
};

void describe_collective(struct call *call, enum shape shape, word comm, int root, struct blocks send,
                         struct blocks receive);
