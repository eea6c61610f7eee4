#include "mpi/communicators.h"

#include "core/handles.h"
#include "pmpi/abi.h"
#include "pmpi/library.h"

#include <stdlib.h>

struct holder {
    struct entry entry;
    struct communicator communicator;
    uint32_t channels;
};

/* The body of a definition. The members follow as runs of (first, stride, count) in ranks of the world,
 * the local group's and then the remote group's; -1 is a process of another world. */
struct definition {
    uint32_t origin, holder, parent, local_runs, remote_runs, unused;
    uint64_t tag;
    int32_t runs[][3];
};

static struct handle_map holders[3];
static atomic_uint last_id;
_Atomic uint64_t communicators_generation = 1;

/* Ranks of the world come from MPI_COMM_WORLD's group, or else from the "mpi://WORLD" of an open session. */
static struct world_group {
    word session, group;
    struct world_group *next;
} *world_groups;
static spinlock groups_lock;

static void add_world_group(word session, word group)
{
    struct world_group *entry = allocate(sizeof *entry);
    if (!entry)
        return;
    spin_acquire(&groups_lock);
    *entry = (struct world_group){session, group, world_groups};
    world_groups = entry;
    spin_release(&groups_lock);
}

static void drop_world_group(word session)
{
    spin_acquire(&groups_lock);
    struct world_group **link = &world_groups;
    while (*link && (*link)->session != session)
        link = &(*link)->next;
    struct world_group *entry = *link;
    if (entry)
        *link = entry->next;
    spin_release(&groups_lock);
    if (entry)
        PMPI(Group_free, &entry->group);
    free(entry);
}

static uint32_t append_runs(word group, int size, int32_t (*runs)[3])
{
    int *ranks = allocate(2 * (size_t)size * sizeof *ranks), *in_world = ranks + size;
    if (!ranks)
        return 0;
    for (int rank = 0; rank < size; rank++) {
        ranks[rank] = rank;
        in_world[rank] = -1;
    }
    spin_acquire(&groups_lock);
    if (world_groups)
        PMPI(Group_translate_ranks, group, size, ranks, world_groups->group, in_world);
    spin_release(&groups_lock);
    uint32_t count = 0;
    for (int rank = 0; rank < size; rank++) {
        int member = in_world[rank] < 0 ? -1 : in_world[rank];
        int32_t *run = runs[count ? count - 1 : 0];
        if (count && run[2] == 1)
            run[1] = member - run[0];
        if (count && member == run[0] + run[1] * run[2])
            run[2]++;
        else {
            run = runs[count++];
            run[0] = member, run[1] = 0, run[2] = 1;
        }
    }
    free(ranks);
    return count;
}

static void store(enum group_holder kind, word handle, struct communicator communicator)
{
    struct holder *holder = allocate(sizeof *holder);
    if (!holder)
        return;
    *holder = (struct holder){.entry.handle = handle, .communicator = communicator};
    struct entry *stale = map_put(&holders[kind], &holder->entry);
    if (stale)
        communicators_generation++;
    free(stale);
}

static struct communicator define(struct call *call, word handle, enum origin origin, uint32_t parent,
                                  uint64_t tag)
{
    struct communicator communicator = {.id = ++last_id};
    int inter = 0;
    PMPI(Comm_rank, handle, &communicator.rank);
    PMPI(Comm_size, handle, &communicator.size);
    PMPI(Comm_test_inter, handle, &inter);
    communicator.inter = inter;
    communicator.peers = communicator.size;
    if (inter)
        PMPI(Comm_remote_size, handle, &communicator.peers);

    size_t most_runs = (size_t)communicator.size + (size_t)communicator.peers;
    struct definition *body = allocate(sizeof *body + most_runs * sizeof *body->runs);
    if (!body)
        return communicator;
    *body = (struct definition){.origin = origin, .parent = parent, .tag = tag};
    word group = 0;
    PMPI(Comm_group, handle, &group);
    body->local_runs = append_runs(group, communicator.size, body->runs);
    PMPI(Group_free, &group);
    if (inter) {
        PMPI(Comm_remote_group, handle, &group);
        body->remote_runs = append_runs(group, communicator.peers, body->runs + body->local_runs);
        PMPI(Group_free, &group);
    }
    log_define(&call->thread->log, DEFINE_COMMUNICATOR, communicator.id, body,
               sizeof *body + (body->local_runs + body->remote_runs) * sizeof *body->runs);
    free(body);
    store(HOLDER_COMMUNICATOR, handle, communicator);
    call->delayed = true;
    return communicator;
}

void communicators_start_world(struct call *call)
{
    word group = 0;
    PMPI(Comm_group, abi.comm_world, &group);
    add_world_group(0, group);
    define(call, abi.comm_world, ORIGIN_WORLD, 0, 0);
    define(call, abi.comm_self, ORIGIN_SELF, 0, 0);
}

void communicators_end_world(void) { drop_world_group(0); }

void communicators_start_session(word session, int *rank, int *size)
{
    word group = 0;
    if (PMPI(Group_from_session_pset, session, "mpi://WORLD", &group))
        return;
    PMPI(Group_rank, group, rank);
    PMPI(Group_size, group, size);
    add_world_group(session, group);
}

void communicators_end_session(word session_at)
{
    if (session_at && handle_at(session_at, 0))
        drop_world_group(handle_at(session_at, 0));
}

static struct communicator look_up(enum group_holder kind, word handle)
{
    struct shard *shard = map_lock(&holders[kind], handle);
    const struct holder *holder = (struct holder *)*shard_find(shard, handle);
    struct communicator communicator = holder ? holder->communicator : (struct communicator){0};
    unlock(&shard->held);
    return communicator;
}

struct communicator communicator_of(struct call *call, word argument)
{
    word handle = handle_of(argument);
    __auto_type cached = &call->thread->communicators[cache_index(handle, CACHED_HANDLE_BITS)];
    uint64_t now = PEEK(communicators_generation);
    if (unlikely(cached->handle != handle || cached->generation != now)) {
        cached->handle = handle;
        cached->generation = now;
        cached->value = look_up(HOLDER_COMMUNICATOR, handle);
        /* Before MPI_Init and after MPI_Finalize, with a session open, these two are not valid. */
        bool predefined = handle == abi.comm_world || handle == abi.comm_self;
        if (!cached->value.id && !predefined && abi_is_communicator(handle))
            cached->value = define(call, handle, ORIGIN_UNSEEN, 0, 0);
        if (!cached->value.id)
            cached->generation = 0;
    }
    return cached->value;
}

uint32_t holder_id(enum group_holder holder, word handle)
{
    return look_up(holder, holder == HOLDER_FILE ? handle : handle_of(handle)).id;
}

uint32_t communicator_next_channel(word argument)
{
    struct shard *shard = map_lock(&holders[HOLDER_COMMUNICATOR], handle_of(argument));
    struct holder *holder = (struct holder *)*shard_find(shard, handle_of(argument));
    uint32_t channel = holder ? ++holder->channels : 0;
    unlock(&shard->held);
    return channel;
}

word holder_handle_at(enum group_holder holder, word address)
{
    return !address ? 0 : holder == HOLDER_FILE ? *(const word *)address : handle_at(address, 0);
}

void communicator_created(struct call *call, word parent, uint64_t tag, word handle_at)
{
    word handle = holder_handle_at(HOLDER_COMMUNICATOR, handle_at);
    if (abi_is_communicator(handle))
        define(call, handle, ORIGIN_DERIVED, parent ? communicator_of(call, parent).id : 0, tag);
}

void holder_copied(struct call *call, enum group_holder holder, word parent, word handle_at)
{
    struct communicator communicator = communicator_of(call, parent);
    if (!communicator.id)
        return;
    struct definition body = {.origin = ORIGIN_COPY, .holder = holder, .parent = communicator.id};
    communicator.id = ++last_id;
    log_define(&call->thread->log, DEFINE_COMMUNICATOR, communicator.id, &body, sizeof body);
    store(holder, holder_handle_at(holder, handle_at), communicator);
}

void holder_forget(enum group_holder holder, word handle_at)
{
    word handle = holder_handle_at(holder, handle_at);
    if (holder == HOLDER_COMMUNICATOR && (handle == abi.comm_world || handle == abi.comm_self))
        return; /* MPI will refuse */
    free(map_take(&holders[holder], handle));
    communicators_generation++;
}
