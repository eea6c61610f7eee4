#include "watch/words.h"

#include "trace/log.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* For a filter that forbids the calls below. The words must fit into a pipe. */
static long copy_through_pipe(const struct iovec *from, long from_count, const struct iovec *to,
                              long to_count)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK))
        return -1;
    long copied = syscall(SYS_writev, ends[1], from, from_count);
    if (copied > 0)
        copied = syscall(SYS_readv, ends[0], to, to_count);
    close(ends[0]);
    close(ends[1]);
    return copied;
}

/* The words are always the local side, which costs a quarter of what the remote side would. */
static bool copy(const struct iovec *words, long count, struct iovec packed, bool reads)
{
    for (long i = 0; i < count; i++)
        packed.iov_len += words[i].iov_len;
    int programs_errno = errno;
    long copied = syscall(reads ? SYS_process_vm_writev : SYS_process_vm_readv, log_identity.pid, words,
                          count, &packed, 1L, 0L);
    if (copied < 0 && errno != EFAULT)
        copied =
            reads ? copy_through_pipe(words, count, &packed, 1) : copy_through_pipe(&packed, 1, words, count);
    errno = programs_errno;
    return copied == (long)packed.iov_len;
}

bool words_read(const struct iovec *words, unsigned count, void *packed)
{
    return copy(words, count, (struct iovec){packed, 0}, true);
}

bool words_write(const struct iovec *words, unsigned count, const void *packed)
{
    return copy(words, count, (struct iovec){(void *)packed, 0}, false);
}
