! One of -DF08, -DMODULE or neither picks the binding.
program exchange
#if defined(F08)
  use mpi_f08
#elif defined(MODULE)
  use mpi
#endif
  implicit none
#if defined(F08)
  type(MPI_Request) :: requests(2)
  type(MPI_Comm) :: reversed
#else
#if !defined(MODULE)
  include 'mpif.h'
#endif
  integer :: requests(2), reversed
#endif
  integer :: rank, error, step
  integer, asynchronous :: incoming(8192), outgoing(8192)
  integer :: total(3)

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, reversed, error)
  incoming = 0
  do step = 1, 3
    outgoing = step
    call MPI_Irecv(incoming, 8192, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, reversed, requests(1), error)
    call MPI_Isend(outgoing, 8000, MPI_INTEGER, rank, step, reversed, requests(2), error)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
  end do
  call MPI_Isend(outgoing, 1, MPI_INTEGER, rank, 9, reversed, requests(1), error) ! a second place
  call MPI_Recv(total, 3, MPI_INTEGER, rank, 9, reversed, MPI_STATUS_IGNORE, error)
  call MPI_Wait(requests(1), MPI_STATUS_IGNORE, error)
  total = sum(incoming)
  call MPI_Allreduce(MPI_IN_PLACE, total, 3, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  print *, total
  call MPI_Finalize(error)
end program
