"""Every form of collective, one-sided, partitioned and file operation, on two ranks.

Each rank writes what it should have been recorded as, in order, to FOLDER/expected.RANK.json.
"""

import json
import sys

import numpy as np
from mpi4py import MPI

folder = sys.argv[1]
world = MPI.COMM_WORLD
rank, other = world.rank, 1 - world.rank
expected = []
PAIR = MPI.INT.Create_vector(2, 1, 3).Commit()  # 8 bytes in an extent of 16
IN_PLACE, UNEVEN, STARTS = MPI.IN_PLACE, [1, 3], [0, 4]


def expect(function, kind, sent, received=0, peer=-1):
    expected.append([f"MPI_{function}", kind, peer, sent, received])


def ints(count):
    return [np.zeros(256, "i"), count, MPI.INT]


def pairs(count):
    return [np.zeros(256, "i"), count, PAIR]


def uneven(counts, starts=STARTS):
    return [np.zeros(256, "i"), counts, starts, PAIR]


def mixed(counts, types):
    return [np.zeros(256, "i"), counts, [0, 256], types]


def collective(comm, name, sent, received, *buffers, **root):
    immediate, persistent, peer = f"I{name.lower()}", f"{name}_init", root.get("root", -1)
    getattr(comm, name)(*buffers, **root)
    getattr(comm, immediate)(*buffers, **root).Wait()
    request = getattr(comm, persistent)(*buffers, **root)
    for _ in range(2):
        request.Start()
        request.Wait()
    request.Free()
    for function in (name, immediate, persistent, persistent):
        expect(function, "collective", sent, received, peer)


def collectives():
    root, own = rank == 1, 8 * UNEVEN[rank]
    collective(world, "Barrier", 0, 0)
    collective(world, "Bcast", 24 * root, 24 * (not root), pairs(3), root=1)
    for send in (ints(4), IN_PLACE if root else ints(4)):
        collective(world, "Gather", 16, 32 * root, send, pairs(2), root=1)
        collective(world, "Scatter", 32 * root, 16, pairs(2), send, root=1)
        collective(world, "Reduce", 16, 16 * root, send, ints(4), root=1)
    for send in (pairs(UNEVEN[rank]), IN_PLACE if root else pairs(UNEVEN[rank])):
        collective(world, "Gatherv", own, 32 * root, send, uneven(UNEVEN), root=1)
        collective(world, "Scatterv", 32 * root, own, uneven(UNEVEN), send, root=1)
    for send in (ints(4), IN_PLACE):
        collective(world, "Allgather", 16, 32, send, pairs(2))
        collective(world, "Alltoall", 32, 32, send, pairs(2))
        collective(world, "Allreduce", 16, 16, send, ints(4))
        collective(world, "Scan", 16, 16, send, ints(4))
        collective(world, "Exscan", 16, 16 * rank, send, ints(4))
    for send in (pairs(UNEVEN[rank]), IN_PLACE):
        collective(world, "Allgatherv", own, 32, send, uneven(UNEVEN))
    collective(world, "Alltoallv", 32, 2 * own, uneven(UNEVEN), uneven([UNEVEN[rank]] * 2))
    collective(world, "Alltoallv", 32, 32, IN_PLACE, uneven([2, 2]))
    types = [MPI.INT, PAIR]
    receive = mixed([UNEVEN[rank]] * 2, [types[rank]] * 2)
    collective(world, "Alltoallw", 28, [8, 48][rank], mixed(UNEVEN, types), receive)
    collective(world, "Alltoallw", 32, 32, IN_PLACE, mixed([2, 2], [PAIR, PAIR]))
    collective(world, "Reduce_scatter_block", 24, 12, ints(3), ints(3))
    collective(world, "Reduce_scatter", 16, 4 * UNEVEN[rank], ints(4), ints(UNEVEN[rank]), UNEVEN)


def neighbourhoods():
    chain = world.Create_cart([2], [False])  # each rank's other neighbour is MPI_PROC_NULL
    graph = world.Create_graph([1, 2], [1, 0])
    one_way = world.Create_dist_graph_adjacent([0, 0] * rank, [1, 1] * other)
    expected.extend(
        [f"MPI_{name}", "collective", -1, 0, 0]
        for name in ("Cart_create", "Graph_create", "Dist_graph_create_adjacent")
    )
    collective(chain, "Neighbor_allgather", 16, 16, ints(4), pairs(2))
    collective(chain, "Neighbor_allgatherv", 24, 24, pairs(3), uneven([3, 3]))
    collective(chain, "Neighbor_alltoall", 16, 16, ints(4), pairs(2))
    sent, received = [24, 8][rank], [8, 24][rank]
    collective(chain, "Neighbor_alltoallv", sent, received, uneven([1, 3]), uneven([3, 1]))
    both = [PAIR, PAIR]
    collective(chain, "Neighbor_alltoallw", sent, received, mixed([1, 3], both), mixed([3, 1], both))
    collective(graph, "Neighbor_alltoall", 16, 16, ints(4), pairs(2))
    collective(one_way, "Neighbor_alltoall", 32 * other, 32 * rank, ints(4), pairs(2))
    collective(one_way, "Neighbor_allgather", 16 * other, 32 * rank, ints(4), pairs(2))


def one_sided():
    window = MPI.Win.Allocate(1024, comm=world)
    window.Fence()
    window.Put(source := pairs(3), other, (0, 6, MPI.INT))
    window.Put(source, MPI.PROC_NULL)
    window.Fence(MPI.MODE_NOSUCCEED)
    expect("Win_allocate", "collective", 0)
    expect("Win_fence", "collective", 0)
    expect("Put", "put", 24, peer=other)
    expect("Win_fence", "collective", 0)

    def access(name, moves, *buffers, **options):
        request = getattr(window, name)(*buffers, other, **options)
        request.Wait() if request else window.Flush(other)
        for kind, count in moves.items():
            expect(name, kind, count, peer=other)

    window.Lock(other)
    expect("Win_lock", "other", 0, peer=other)
    access("Get", {"get": 16}, pairs(2), target=(0, 4, MPI.INT))
    access("Rget", {"get": 20}, ints(5))
    access("Rput", {"put": 12}, ints(3))
    for prefix in ("", "r"):
        access(f"{prefix}accumulate".capitalize(), {"put": 8}, ints(2))
        fetch = f"{prefix}get_accumulate".capitalize()
        access(fetch, {"get": 28, "put": 28}, ints(7), ints(7))
        access(fetch, {"get": 28}, ints(7), ints(7), op=MPI.NO_OP)
    access("Fetch_and_op", {"get": 4, "put": 4}, ints(1), ints(1))
    access("Fetch_and_op", {"get": 4}, ints(1), ints(1), op=MPI.NO_OP)
    access("Compare_and_swap", {"get": 4, "put": 4}, ints(1), ints(1), ints(1))
    window.Unlock(other)
    world.Barrier()
    expect("Barrier", "collective", 0)

    peer = world.group.Incl([other])
    window.Post(peer)
    window.Start(peer)
    window.Put(source := ints(9), other)
    window.Complete()
    window.Wait()
    window.Free()
    expect("Win_post", "other", 0)
    expect("Win_start", "probe", 0)
    expect("Put", "put", 36, peer=other)
    expect("Win_wait", "probe", 0)
    expect("Win_free", "collective", 0)


def partitioned():
    data = np.zeros(24, "i")
    request = world.Precv_init(data, 4, 0, 3) if rank else world.Psend_init(data, 4, 1, 3)
    for _ in range(2):
        request.Start()
        if rank == 0:
            request.Pready_range(0, 3)
        # In Open MPI only a test of the request drives a partitioned transfer for certain.
        while not request.Test():
            pass
        expect(*[("Psend_init", "send"), ("Precv_init", "receive")][rank], 96, peer=other)
    request.Free()


def files():
    file = MPI.File.Open(world, f"{folder}/data", MPI.MODE_CREATE | MPI.MODE_RDWR)
    expect("File_open", "collective", 0)
    file.Set_size(4096)
    expect("File_set_size", "collective", 0)
    for count, verb in enumerate(("write", "read"), start=2):
        for form in ("", "_at", "_all", "_at_all", "_shared", "_ordered"):
            name, arguments = verb + form, [64 * rank] * ("_at" in form) + [pairs(count)]
            getattr(file, name.capitalize())(*arguments)
            if form.endswith(("_all", "_ordered")):
                expect(f"File_{name}", "collective", 0)
            expect(f"File_{name}", "io", 8 * count)
            if form != "_ordered":
                getattr(file, f"I{name}")(*arguments).Wait()
                expect(f"File_i{name}", "io", 8 * count)
            if form.endswith(("_all", "_ordered")):
                getattr(file, f"{name.capitalize()}_begin")(*arguments)
                getattr(file, f"{name.capitalize()}_end")(arguments[-1])
                expect(f"File_{name}_begin", "collective", 0)
                expect(f"File_{name}_begin", "io", 8 * count)
    file.Close()
    expect("File_close", "collective", 0)


def combined_exchanges():
    """The status of these may be empty, even where one half is MPI_PROC_NULL."""
    world.Isendrecv(ints(3), other, 4, ints(3), other, 4).Wait()
    expect("Isendrecv", "receive", 12, peer=other)
    expect("Isendrecv", "send", 12, peer=other)
    target, source = [(1, MPI.PROC_NULL), (MPI.PROC_NULL, 0)][rank]
    world.Isendrecv_replace(ints(5), target, 6, source, 6).Wait()
    expect("Isendrecv_replace", ["send", "receive"][rank], 20, peer=other)


for part in (collectives, neighbourhoods, one_sided, partitioned, files, combined_exchanges):
    part()
with open(f"{folder}/expected.{rank}.json", "w") as out:
    json.dump(expected, out)
