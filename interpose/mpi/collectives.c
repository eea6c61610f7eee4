#include "mpi/collectives.h"

#include "mpi/communicators.h"
#include "mpi/datatypes.h"
#include "pmpi/library.h"

struct traffic {
    uint64_t sent, received;
};

static uint64_t block_bytes(struct call *call, const struct blocks *blocks, int index)
{
    int64_t count = !blocks->counts ? blocks->count
                    : blocks->large ? ((const int64_t *)blocks->counts)[index]
                                    : ((const int *)blocks->counts)[index];
    if (count <= 0)
        return 0;
    return datatype_bytes(call, blocks->datatypes ? handle_at(blocks->datatypes, index) : blocks->datatype,
                          count);
}

static uint64_t all_bytes(struct call *call, const struct blocks *blocks, int peers)
{
    if (!blocks->counts)
        return peers > 0 ? block_bytes(call, blocks, 0) * (uint64_t)peers : 0;
    uint64_t bytes = 0;
    for (int peer = 0; peer < peers; peer++)
        bytes += block_bytes(call, blocks, peer);
    return bytes;
}

/* For a gather, `each` is the send side and `all` the receive side; a scatter is its mirror image. */
static struct traffic gathered(struct call *call, struct communicator comm, bool is_root, bool contributes,
                               const struct blocks *each, const struct blocks *all)
{
    struct traffic traffic = {0};
    if (is_root)
        traffic.received = all_bytes(call, all, comm.peers);
    if (contributes && each->address != abi.in_place)
        traffic.sent = block_bytes(call, each, 0);
    else if (contributes && is_root)
        traffic.sent = block_bytes(call, all, comm.rank);
    return traffic;
}

static struct traffic with_neighbours(struct call *call, word comm, int rank, bool one_block,
                                      const struct blocks *send, const struct blocks *receive)
{
    struct traffic traffic = {0};
    int topology = -1, sources = 0, targets = 0, dimensions = 0, weighted;
    PMPI(Topo_test, comm, &topology);
    if (topology == abi.graph) {
        PMPI(Graph_neighbors_count, comm, rank, &sources);
        targets = sources;
    } else if (topology == abi.dist_graph)
        PMPI(Dist_graph_neighbors_count, comm, &sources, &targets, &weighted);
    else if (topology == abi.cart)
        PMPI(Cartdim_get, comm, &dimensions);
    for (int axis = 0; axis < dimensions; axis++) {
        int neighbours[2];
        PMPI(Cart_shift, comm, axis, 1, &neighbours[0], &neighbours[1]);
        for (int side = 0; side < 2; side++)
            if (neighbours[side] != abi.proc_null) {
                traffic.sent += block_bytes(call, send, 2 * axis + side);
                traffic.received += block_bytes(call, receive, 2 * axis + side);
            }
    }
    traffic.sent += all_bytes(call, send, targets);
    traffic.received += all_bytes(call, receive, sources);
    if (one_block && traffic.sent)
        traffic.sent = block_bytes(call, send, 0);
    return traffic;
}

static struct traffic traffic_of(struct call *call, enum shape shape, word handle, struct communicator comm,
                                 int root, const struct blocks *send, const struct blocks *receive)
{
    /* On an intercommunicator the root passes MPI_ROOT, and the rest of its group take no part. */
    bool is_root = comm.inter ? root == abi.root : root == comm.rank;
    bool contributes = !comm.inter || root >= 0;
    switch (shape) {
    case SHAPE_BCAST:
        return is_root ? (struct traffic){block_bytes(call, send, 0), 0}
                       : (struct traffic){0, contributes ? block_bytes(call, receive, 0) : 0};
    case SHAPE_GATHER: return gathered(call, comm, is_root, contributes, send, receive);
    case SHAPE_SCATTER: {
        struct traffic mirrored = gathered(call, comm, is_root, contributes, receive, send);
        return (struct traffic){mirrored.received, mirrored.sent};
    }
    case SHAPE_ALLGATHER: return gathered(call, comm, true, true, send, receive);
    case SHAPE_ALLTOALL:
        return (struct traffic){all_bytes(call, send->address == abi.in_place ? receive : send, comm.peers),
                                all_bytes(call, receive, comm.peers)};
    case SHAPE_REDUCE:
        return (struct traffic){contributes ? block_bytes(call, send, 0) : 0,
                                is_root ? block_bytes(call, receive, 0) : 0};
    case SHAPE_ALLREDUCE:
    case SHAPE_EXSCAN:
        return (struct traffic){block_bytes(call, send, 0),
                                shape == SHAPE_EXSCAN && !comm.rank ? 0 : block_bytes(call, receive, 0)};
    case SHAPE_REDUCE_SCATTER:
        return (struct traffic){all_bytes(call, receive, comm.size), block_bytes(call, receive, comm.rank)};
    case SHAPE_NEIGHBOR_ALLGATHER:
    case SHAPE_NEIGHBOR_ALLTOALL:
        return with_neighbours(call, handle, comm.rank, shape == SHAPE_NEIGHBOR_ALLGATHER, send, receive);
    default: return (struct traffic){0};
    }
}

void describe_collective(struct call *call, enum shape shape, word comm, int root, struct blocks send,
                         struct blocks receive)
{
    struct communicator communicator = communicator_of(call, comm);
    struct operation *operation = describe_plain(call, OP_COLLECTIVE, root, communicator.id);
    if (!communicator.id || shape == SHAPE_BARRIER)
        return;
    if (communicator.inter && root == abi.root)
        operation->envelope.peer = PEER_IS_SELF;
    struct traffic traffic = traffic_of(call, shape, comm, communicator, root, &send, &receive);
    operation->bytes_received = traffic.received;
    operation->envelope.tag = (int32_t)(traffic.received > INT32_MAX ? INT32_MAX : traffic.received);
    bool sends_own_buffer = traffic.sent && send.address != abi.in_place;
    describe_buffer(call,
                    sends_own_buffer   ? send.address
                    : traffic.received ? receive.address
                                       : 0,
                    traffic.sent);
}
