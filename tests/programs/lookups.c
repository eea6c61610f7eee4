/* usage: lookups [LIBRARY]. Asks which MPI functions exist, as portable programs do. Given a library, it
 * runs MPI through that library's own handle. It needs no mpi.h, and may be linked to no MPI. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

int MPI_Init(int *, char ***) __attribute__((weak));
int MPI_Finalize(void) __attribute__((weak));
int MPI_Isend_c(void) __attribute__((weak));
int PMPI_Session_init(void) __attribute__((weak));

static void print_findings(void)
{
    printf("weak %d %d %d\n", !!MPI_Init, !!MPI_Isend_c, !!PMPI_Session_init);
    printf("error %d\n", !!dlerror());
    if (MPI_Init)
        printf("dlsym %d %d %d\n", !!dlsym(RTLD_DEFAULT, "MPI_Isend"), !!dlsym(RTLD_DEFAULT, "MPI_Isend_c"),
               !!dlsym(RTLD_DEFAULT, "PMPI_Comm_flush_buffer"));
    printf("version %d\n", !!dlsym(RTLD_DEFAULT, "MPI_Get_version"));
    dlerror();
}

int main(int count, char **words)
{
    print_findings();
    void *library = count > 1 ? dlopen(words[1], RTLD_NOW | RTLD_GLOBAL) : NULL;
    int (*init)(int *, char ***) = library ? dlsym(library, "MPI_Init") : MPI_Init;
    int (*finalize)(void) = library ? dlsym(library, "MPI_Finalize") : MPI_Finalize;
    return init ? init(NULL, NULL) || finalize() : 0;
}
