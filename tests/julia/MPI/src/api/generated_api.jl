# Handles are passed as words, which suits both ABIs.
macro checked(call)
    :($(esc(call)) == 0 || error("MPI failed"))
end

MPI_Init_thread(wanted, given) =
    @checked @ccall MPI_Init_thread(0::Int, 0::Int, wanted::Cint, given::Ptr{Cint})::Cint
MPI_Finalize() = @checked @ccall MPI_Finalize()::Cint
MPI_Comm_rank(comm, rank) = @checked @ccall MPI_Comm_rank(comm::Int, rank::Ptr{Cint})::Cint
MPI_Barrier(comm) = @checked @ccall MPI_Barrier(comm::Int)::Cint
MPI_Send(data, count, type, peer, tag, comm) =
    @checked @ccall MPI_Send(data::Ptr{Cvoid}, count::Cint, type::Int, peer::Cint, tag::Cint, comm::Int)::Cint
MPI_Recv(data, count, type, peer, tag, comm, status) = @checked @ccall MPI_Recv(
    data::Ptr{Cvoid}, count::Cint, type::Int, peer::Cint, tag::Cint, comm::Int, status::Ptr{Int}
)::Cint
MPI_Op_create(callback, operation) =
    @checked @ccall MPI_Op_create(callback::Ptr{Cvoid}, 1::Cint, operation::Ptr{Int})::Cint
MPI_Reduce_local(from, into, count, type, operation) =
    @checked @ccall MPI_Reduce_local(from::Ptr{UInt8}, into::Ptr{UInt8}, count::Cint, type::Int, operation::Int)::Cint
