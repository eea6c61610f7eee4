/* Preloaded, it makes each write at an offset take 5 ms, as on a distant server. */
#include <sys/syscall.h>
#include <unistd.h>

ssize_t pwrite(int file, const void *bytes, size_t length, off_t offset)
{
    usleep(5000);
    return syscall(SYS_pwrite64, file, bytes, length, offset);
}
