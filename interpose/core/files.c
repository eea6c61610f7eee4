#include "core/files.h"

#include "core/system.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

struct access {
    const char *path;
    int flags;
    int (*use)(int file, struct access *access);
    char *bytes;
    size_t length;
    uint64_t offset;
    int error;
};

static void try_access(struct access *access)
{
    int file = open(access->path, access->flags | O_CLOEXEC, 0666);
    access->error = file < 0 ? errno : access->use(file, access);
    /* A network file system may report a full disk only now. */
    if (file >= 0 && close(file) && errno != EINTR && !access->error)
        access->error = errno;
}

/* This thread takes a table of descriptors for itself, and makes room in that. */
static void *access_apart(void *access)
{
    enum { CLOSE_RANGE = 436, AND_UNSHARE = 2 }; /* Linux 5.9; containers allow it, but not unshare */
    if (syscall(CLOSE_RANGE, 0, ~0u, AND_UNSHARE) == 0 || (unshare(CLONE_FILES) == 0 && close(0) == 0))
        try_access(access);
    return NULL;
}

static int perform(struct access *access)
{
    int programs_errno = errno, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_t helper;
    try_access(access);
    if (access->error == EMFILE && create_quiet_thread(&helper, access_apart, access))
        pthread_join(helper, NULL);
    pthread_setcancelstate(cancel_state, NULL);
    errno = programs_errno;
    return access->error;
}

/* A short step sets no errno; the next one says why. */
static int transfer(int file, struct access *access)
{
    for (size_t done = 0; done < access->length;) {
        char *at = access->bytes + done;
        size_t left = access->length - done;
        off_t offset = (off_t)(access->offset + done);
        ssize_t step =
            access->flags == O_RDONLY ? pread(file, at, left, offset) : pwrite(file, at, left, offset);
        if (step > 0)
            done += (size_t)step;
        else if (!step || errno != EINTR)
            return step ? errno : ESTALE;
    }
    return 0;
}

static int write_all(int file, struct access *access)
{
    /* Growing a file past RLIMIT_FSIZE raises SIGXFSZ, which would kill the job. */
    struct rlimit limit;
    if (!getrlimit(RLIMIT_FSIZE, &limit) && access->offset + access->length > limit.rlim_cur)
        return EFBIG;
    if (access->offset && lseek(file, 0, SEEK_END) < (off_t)access->offset)
        return ESTALE;
    return transfer(file, access);
}

static int map(int file, struct access *access)
{
    fchmod(file, 0444);
    access->bytes = mmap(access->bytes, access->length, PROT_READ | PROT_WRITE,
                         MAP_SHARED | (access->bytes ? MAP_FIXED : 0), file, 0);
    return access->bytes == MAP_FAILED ? errno : 0;
}

static void make_folders_of(const char *path)
{
    int programs_errno = errno;
    char folder[PATH_MAX];
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        mkdir(folder, 0777);
    }
    errno = programs_errno;
}

int file_create(const char *path, const void *bytes, size_t length)
{
    struct access access = {path, O_WRONLY | O_CREAT | O_TRUNC, write_all, (char *)bytes, length, 0, 0};
    if (perform(&access) != ENOENT)
        return access.error;
    make_folders_of(path);
    return perform(&access);
}

int file_write(const char *path, const void *bytes, size_t length, uint64_t offset)
{
    return perform(&(struct access){path, O_WRONLY, write_all, (char *)bytes, length, offset, 0});
}

int file_read(const char *path, void *bytes, size_t length, uint64_t offset)
{
    return perform(&(struct access){path, O_RDONLY, transfer, bytes, length, offset, 0});
}

int file_map(const char *path, size_t length, void **memory)
{
    struct access access = {.path = path, .flags = O_RDWR, .use = map, .bytes = *memory, .length = length};
    if (!perform(&access))
        *memory = access.bytes;
    return access.error;
}

bool file_is_remote(const char *path)
{
    static const uint32_t types[] = {
        0x6969,     /* NFS */
        0x0bd00bd0, /* Lustre */
        0x47504653, /* GPFS */
        0x19830326, /* BeeGFS */
        0xaad7aaea, /* PanFS */
        0x18031977, /* Weka */
        0x00c36400, /* Ceph */
        0x20030528, /* OrangeFS */
        0x5346414f, /* OpenAFS */
        0x6b414653, /* the kernel's AFS */
        0x01161970, /* GFS2 */
        0x7461636f, /* OCFS2 */
        0xff534d42, /* CIFS */
        0xfe534d42, /* SMB2 */
        0x65735546, /* FUSE, as under DAOS and Gluster */
    };
    int programs_errno = errno;
    struct statfs system;
    bool is_known = statfs(path, &system) == 0;
    errno = programs_errno;
    for (size_t i = 0; is_known && i < LENGTH(types); i++)
        if ((uint32_t)system.f_type == types[i])
            return true;
    return false;
}
