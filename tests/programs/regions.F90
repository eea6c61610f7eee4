! Marks the same regions as regions.c, with the module.
program regions
  use mpi_f08
  use overlaptrace
  implicit none
  character(len=16) :: name
  integer :: step, provided, i

  call overlaptrace_begin("too early")
  call MPI_Init_thread(MPI_THREAD_FUNNELED, provided)
  do step = 0, 5
    call overlaptrace_begin("each step")
    write (name, "(a, i0)") "phase ", mod(step, 2)
    call overlaptrace_begin(name)
    call MPI_Barrier(MPI_COMM_WORLD)
    call overlaptrace_end()
    call overlaptrace_end()
  end do
  !$omp parallel do num_threads(2)
  do i = 1, 200
    call overlaptrace_begin("aside")
    call overlaptrace_end()
  end do
  call overlaptrace_end()
  call overlaptrace_end() ! one too many
  call MPI_Finalize()
  call overlaptrace_begin("too late")
  call overlaptrace_end()
  print "(a)", "done"
end program regions
