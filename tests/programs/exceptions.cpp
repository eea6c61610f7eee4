// An error handler that throws through MPI and the recorder, as C++ libraries install.
#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <cstdio>
#include <stdexcept>

namespace solver
{
static void raise(MPI_Comm *, int *, ...) { throw std::runtime_error("refused"); }

// It calls MPI from deeper in the stack than the call that was abandoned.
template <typename Value> __attribute__((noinline)) void swap_with(int peer, Value value)
{
    volatile char room[4096] = {};
    MPI_Sendrecv_replace(&value, sizeof value, MPI_BYTE, peer, room[0], peer, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
}
} // namespace solver

int main()
{
    int rank;
    MPI_Errhandler handler;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_create_errhandler(solver::raise, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    try {
        MPI_Send(&rank, 1, MPI_INT, 99, 0, MPI_COMM_WORLD);
    } catch (const std::exception &error) {
        std::printf("rank %d: %s\n", rank, error.what());
    }
    solver::swap_with(1 - rank, 2.5);
    return MPI_Finalize();
}
