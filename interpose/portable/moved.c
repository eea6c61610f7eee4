/* Only linked against, never installed. glibc 2.32 and 2.34 moved these functions into libc, under new
 * versions. Taken from here they get no version, so any glibc's libpthread, libdl or libc supplies them. */
#define MOVED(name)                                                                                          \
    void name(void) {}

#ifdef LIBDL
MOVED(dladdr)
MOVED(dlclose)
MOVED(dlerror)
MOVED(dlopen)
MOVED(dlsym)
#else
MOVED(__pthread_key_create)
MOVED(pthread_attr_getstack)
MOVED(pthread_detach)
MOVED(pthread_getattr_np)
MOVED(pthread_getspecific)
MOVED(pthread_join)
MOVED(pthread_key_create)
MOVED(pthread_mutex_trylock)
MOVED(pthread_once)
MOVED(pthread_setspecific)
MOVED(pthread_sigmask)
MOVED(sem_init)
MOVED(sem_post)
MOVED(sem_wait)
#endif
