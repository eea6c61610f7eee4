/* usage: footprint LOOP CALLS. Prints the peak of resident memory in KiB, mapped files included. */
#include "loops.h"

int main(int count, char **words)
{
    MPI_Init(&count, &words);
    require(count == 3, "usage: footprint LOOP CALLS");
    make_calls(words[1], &as_linked, atol(words[2]));
    FILE *status = fopen("/proc/self/status", "r");
    require(status != NULL, "/proc/self/status");
    for (char line[256]; fgets(line, sizeof line, status);)
        if (!strncmp(line, "VmHWM:", 6))
            printf("peak %ld\n", atol(line + 6));
    fclose(status);
    return MPI_Finalize();
}
