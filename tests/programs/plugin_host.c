/* usage: plugin_host PLUGIN now|lazy. Opens it with RTLD_DEEPBIND. With WITH_MPI it starts MPI first. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int MPI_Init(int *count, char ***words);

int main(int count, char **words)
{
#ifdef WITH_MPI
    MPI_Init(&count, &words);
#endif
    void *plugin = dlopen(words[1], RTLD_DEEPBIND | (strcmp(words[count - 1], "now") ? RTLD_LAZY : RTLD_NOW));
    if (!plugin)
        return puts(dlerror());
    ((void (*)(void))dlsym(plugin, "run_plugin"))();
    return fputs("done\n", stdout) < 0;
}
