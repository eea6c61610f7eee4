# A stand-in for MPI.jl. It opens the library and calls it the same way, and it is precompiled too.
module MPI

using Libdl

include("api/generated_api.jl")

const MPIPreferences = (abi = "MPICH",)
const WORLD, SELF, BYTE = Ref(0), Ref(0), Ref(0)

function __init__()
    # A JLL package opens it first, with these flags.
    dlopen(ENV["LIBMPI"], RTLD_LAZY | RTLD_DEEPBIND)
    library = dlopen(ENV["LIBMPI"], RTLD_LAZY | RTLD_GLOBAL)
    handle(open_mpi, mpich) = Int(something(dlsym(library, open_mpi; throw_error = false), mpich))
    WORLD[] = handle(:ompi_mpi_comm_world, 0x44000000)
    SELF[] = handle(:ompi_mpi_comm_self, 0x44000001)
    BYTE[] = handle(:ompi_mpi_byte, 0x4c00010d)
end

function Init()
    serialized = 2
    MPI_Init_thread(serialized, Ref{Cint}())
    atexit(MPI_Finalize)
end

function Comm_rank()
    rank = Ref{Cint}()
    MPI_Comm_rank(WORLD[], rank)
    Int(rank[])
end

@noinline Barrier() = MPI_Barrier(WORLD[])
Send(data, peer) = MPI_Send(data, sizeof(data), BYTE[], peer, 0, WORLD[])
Recv!(data, peer) = MPI_Recv(data, sizeof(data), BYTE[], peer, 0, WORLD[], zeros(Int, 8))

function Reduce_local(callback)
    operation = Ref(0)
    MPI_Op_create(callback, operation)
    MPI_Reduce_local([0x1], [0x2], 1, BYTE[], operation[])
end

foreach(name -> precompile(name, ()), (Init, Comm_rank, Barrier))

end
