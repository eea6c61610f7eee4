/* Calls that reach MPI along many paths. Each is tagged with the line of `main` that led to it.
 * With -DLIBRARY this is the library that makes the calls. */
#include <alloca.h>
#include <mpi.h>
#include <search.h>
#include <stdlib.h>

void solver_step(int tag);
int solver_version(void);

#ifdef LIBRARY
int solver_version(void) { return 1; }

static __attribute__((noinline)) int exchange(int tag)
{
    int out = 0, in;
    MPI_Sendrecv(&out, 1, MPI_INT, 0, tag, &in, 1, MPI_INT, 0, tag, MPI_COMM_SELF,
                 MPI_STATUS_IGNORE); /* call */
    return in;
}

void solver_step(int tag)
{
    volatile int no_tail_call = exchange(tag);
    (void)no_tail_call;
}
#else
static volatile int sink;
static int tag_in_search;

static __attribute__((noinline)) void recursive(int depth, int tag)
{
    depth ? recursive(depth - 1, tag) : solver_step(tag); /* recursion */
    sink++;
}

/* Its frame's size changes, so that different stacks end at the same stack pointer. */
static __attribute__((noinline)) void padded(int bytes, int tag)
{
    *(volatile char *)alloca(bytes) = 0;
    recursive(0, tag);
    sink++;
}

static int compare(const void *left, const void *right)
{
    solver_step(tag_in_search);
    return *(const int *)left - *(const int *)right;
}

int main(void)
{
    MPI_Init(NULL, NULL);
    for (int round = 0; round < 40; round++) {
        int pair[] = {2, 1};
        solver_step(__LINE__); /* first */
        solver_step(__LINE__);
        recursive(round % 4, __LINE__);
        recursive(round % 3, __LINE__);
        padded(16 + 16 * (round % 8), __LINE__);
        padded(128 - 16 * (round % 8), __LINE__);
        tag_in_search = __LINE__, lfind(pair, pair + 1, &(size_t){1}, sizeof *pair, compare);
    }
    return MPI_Finalize();
}
#endif
