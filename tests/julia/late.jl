# Rank 1 waits for rank 0 in every step.
using MPI

function step!(data, rank)
    if rank == 0
        Libc.systemsleep(0.03)
        MPI.Send(data, 1)
    else
        MPI.Recv!(data, 0) # waits
    end
end

MPI.Init()
data, rank = zeros(8), MPI.Comm_rank()
for _ in 1:20
    step!(data, rank) # step
    MPI.Barrier()
end
