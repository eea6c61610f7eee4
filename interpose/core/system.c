#include "core/system.h"

#include "core/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

_Thread_local bool makes_foreign_threads;

size_t read_small_file(const char *path, char *text, size_t size)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? 0 : read(file, text, size - 1);
    if (file >= 0)
        close(file);
    if (length < 0)
        length = 0;
    text[length] = 0;
    return (size_t)length;
}

/* An abstract socket name has one owner a host, needs no disk, and goes with its process. The socket
 * never listens or connects. */
static bool first_on_host(const char *format)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "overlaptrace-%lx-%lx", (unsigned long)settings.run,
             (unsigned long)hash_text(HASH_START, format));
    int token = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (token < 0 || bind(token, (struct sockaddr *)&name, sizeof name) == 0)
        return true;
    bool taken = errno == EADDRINUSE;
    close(token);
    return !taken;
}

void warn_once(const char *format, ...)
{
    if (!first_on_host(format))
        return;
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    dprintf(STDERR_FILENO, "overlaptrace: %s\n", text);
}

bool create_quiet_thread(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool made_foreign = makes_foreign_threads;
    makes_foreign_threads = true;
    bool started = pthread_create(thread, NULL, run, argument) == 0;
    makes_foreign_threads = made_foreign;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

bool start_quiet_thread(void *(*run)(void *))
{
    pthread_t thread;
    return create_quiet_thread(&thread, run, NULL) && pthread_detach(thread) == 0;
}

bool variable_has(const char *name, const char *part)
{
    const char *value = getenv(name);
    return value && strstr(value, part);
}
