/* Receives into anonymous memory, which managed memory can look like, before and after loading a runtime. */
#include "touching.h"

#include <dlfcn.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    receive_untouched(anonymous(), 0);
    if (!dlopen(argv[1], RTLD_NOW))
        return 1;
    usleep(1000); /* a real runtime takes far longer to load */
    receive_untouched(anonymous(), 1);
    return MPI_Finalize();
}
