# Calls MPI from each kind of place. Tests find a line by the comment at its end.
using MPI, Halo

MPI.Init() # init
const rank = MPI.Comm_rank() # rank

@inline inlined() = MPI.Barrier() # inlined
@noinline called() = (MPI.Barrier(); nothing) # called

function callers()
    for _ in 1:3
        inlined() # first inliner
        inlined() # second inliner
        called() # first caller
        called() # second caller
    end
    Halo.update() # package
    foreach(1:2) do _ # through Base
        MPI.Barrier() # closure
    end
end
callers() # callers

if rank >= 0
    MPI.Barrier() # first in a block
    MPI.Barrier() # second in a block
    Halo.@twice MPI.Barrier() # macro
end

for _ in 1:2
    MPI.Barrier() # compiled loop
end

# A loop that defines a function is interpreted.
for _ in 1:3
    unused = () -> nothing
    MPI.Barrier() # interpreted loop
end

# Statements that are alike but for their lines, each of which may take the memory of the last.
for line in 1001:1020
    include_string(Main, "\n"^(line - 1) * "MPI.Barrier()", @__FILE__)
    GC.gc(false)
end

ccall((:MPI_Barrier, ENV["LIBMPI"]), Cint, (Int,), MPI.WORLD[]) # named library
