#include "wire/sockets.h"

#include "core/locks.h"
#include "core/system.h"
#include "trace/call.h"
#include "wire/interfaces.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

enum { MOST_SOCKETS = 1024, TCP_INFO = 11 };

/* The start of struct tcp_info, as of Linux 4.6. An older system's headers lack the later fields. */
struct tcp_counts {
    uint32_t before_mss[4], snd_mss, rcv_mss, unacked, before_acked[23];
    uint64_t bytes_acked, bytes_received;
    uint32_t segs_out, segs_in, notsent_bytes, min_rtt_us;
};
_Static_assert(offsetof(struct tcp_counts, bytes_acked) == 120, "the kernel's layout");

static struct connection {
    int descriptor;
    uint64_t received, acknowledged;
    uint32_t round_trip_us;
} connections[MOST_SOCKETS];
atomic_uint socket_count;
static spinlock held;

bool sockets_try_lock(void) { return !atomic_exchange_explicit(&held, true, memory_order_acquire); }

void sockets_unlock(void) { spin_release(&held); }

static bool leads_to_another_host(int descriptor, const struct sockaddr_storage *peer)
{
    struct sockaddr_storage own;
    return !getsockname(descriptor, (struct sockaddr *)&own, &(socklen_t){sizeof own}) &&
           address_bytes(peer) && !addresses_are_equal(&own, peer);
}

/* The program's own connections pass here too, so a descriptor that it has reused is dropped. */
static void note_connection(int descriptor, const struct sockaddr *address, socklen_t length)
{
    bool is_of_mpi = inside_wrapper.stack || makes_foreign_threads;
    if (descriptor < 0 || recorder_state != RECORDER_ACTIVE || (!is_of_mpi && !PEEK(socket_count)))
        return;
    int programs_errno = errno;
    struct sockaddr_storage peer = {0};
    if (address)
        memcpy(&peer, address, length < sizeof peer ? length : sizeof peer);
    else
        getpeername(descriptor, (struct sockaddr *)&peer, &(socklen_t){sizeof peer});
    bool is_wanted = is_of_mpi && leads_to_another_host(descriptor, &peer);
    spin_acquire(&held);
    for (unsigned i = PEEK(socket_count); i--;)
        if (connections[i].descriptor == descriptor)
            connections[i] = connections[--socket_count];
    if (is_wanted && PEEK(socket_count) < MOST_SOCKETS)
        connections[socket_count++] = (struct connection){.descriptor = descriptor};
    spin_release(&held);
    errno = programs_errno;
}

#define NEXT(function)                                                                                       \
    ({                                                                                                       \
        static _Atomic(typeof(function) *) next;                                                             \
        if (!PEEK(next))                                                                                     \
            next = (typeof(function) *)dlsym(RTLD_NEXT, #function);                                          \
        PEEK(next);                                                                                          \
    })

EXPORT int connect(int descriptor, __CONST_SOCKADDR_ARG address, socklen_t length)
{
    int result = NEXT(connect)(descriptor, address, length);
    if (!result || errno == EINPROGRESS)
        note_connection(descriptor, address.__sockaddr__, length);
    return result;
}

EXPORT int accept(int listener, __SOCKADDR_ARG address, socklen_t *length)
{
    int descriptor = NEXT(accept)(listener, address, length);
    note_connection(descriptor, NULL, 0);
    return descriptor;
}

EXPORT int accept4(int listener, __SOCKADDR_ARG address, socklen_t *length, int flags)
{
    int descriptor = NEXT(accept4)(listener, address, length, flags);
    note_connection(descriptor, NULL, 0);
    return descriptor;
}

/* False once it is closed, and for one that is not TCP. */
static bool read_one(struct connection *connection, struct crossed *crossed)
{
    struct tcp_counts counts;
    socklen_t length = sizeof counts;
    if (getsockopt(connection->descriptor, IPPROTO_TCP, TCP_INFO, &counts, &length) ||
        length < sizeof counts || counts.bytes_received < connection->received ||
        counts.bytes_acked < connection->acknowledged)
        return false;
    uint64_t acknowledged = counts.bytes_acked - connection->acknowledged;
    crossed->received += counts.bytes_received - connection->received;
    crossed->acknowledged += acknowledged;
    crossed->sent += acknowledged + (uint64_t)counts.unacked * counts.snd_mss;
    connection->received = counts.bytes_received;
    connection->acknowledged = counts.bytes_acked;
    connection->round_trip_us = counts.min_rtt_us;
    return true;
}

struct crossed sockets_read(void)
{
    int programs_errno = errno;
    struct crossed crossed = {0};
    for (unsigned i = PEEK(socket_count); i--;)
        if (!read_one(&connections[i], &crossed))
            connections[i] = connections[--socket_count];
    errno = programs_errno;
    return crossed;
}

static uint64_t bytes_of(const struct connection *connection)
{
    return connection->received + connection->acknowledged;
}

void facts_of_sockets(struct log *log)
{
    const struct connection *busiest = connections;
    for (unsigned i = 0; i < PEEK(socket_count); i++)
        if (bytes_of(&connections[i]) > bytes_of(busiest))
            busiest = &connections[i];
    struct sockaddr_storage own;
    if (!PEEK(socket_count) || !bytes_of(busiest) ||
        getsockname(busiest->descriptor, (struct sockaddr *)&own, &(socklen_t){sizeof own}))
        return;
    if (busiest->round_trip_us != UINT32_MAX)
        log_fact(log, "round_trip_us=%u", busiest->round_trip_us);
    fact_of_interface(log, &own);
}
