! Steps of posts, work and a wait, for `run --experiment`.
program held
  use mpi_f08
  implicit none
  type(MPI_Request) :: requests(2)
  integer, asynchronous :: incoming(8192), outgoing(8192)
  integer :: rank, step
  double precision :: began

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  do step = 1, 42
    outgoing = step
    call MPI_Irecv(incoming, 8192, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, requests(1))
    call MPI_Isend(outgoing, 8192, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, requests(2))
    began = MPI_Wtime()
    do while (MPI_Wtime() < began + 4d-4)
    end do
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    if (any(incoming /= step)) call MPI_Abort(MPI_COMM_WORLD, 70)
  end do
  call MPI_Finalize()
end program
