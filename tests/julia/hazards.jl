# Calls MPI where Julia's runtime is easily upset. Tests find a line by the comment at its end.
using MPI

MPI.Init()
const one_at_a_time = ReentrantLock()
alone() = MPI.MPI_Barrier(MPI.SELF[]) # alone

function take_turns(depth)
    depth > 0 && return take_turns(depth - 1) + 1
    for _ in 1:5
        alone() # task
        yield()
    end
    0
end
@sync for depth in 0:3
    @async take_turns(depth)
end

@static if VERSION >= v"1.12"
    beside_collector() = @ccall gc_safe = true MPI_Barrier(MPI.SELF[]::Int)::Cint # safe since 1.12
else
    function beside_collector()
        self = MPI.SELF[]
        state = @ccall jl_gc_safe_enter()::Int8
        @ccall MPI_Barrier(self::Int)::Cint # safe before 1.12
        @ccall jl_gc_safe_leave(state::Int8)::Cvoid
    end
end

# Each N is compiled anew, so the recorder looks code up while other threads compile and collect.
@noinline fresh(::Val{N}) where {N} = (@lock one_at_a_time beside_collector(); N)
Threads.@threads :static for n in 1:24
    fresh(Val(n))
    GC.gc(false)
end

@noinline function litter()
    finalizer(_ -> alone(), Ref(0)) # finalizer
    nothing
end
litter()
GC.gc()

fail(_, _, _, _) = (MPI.Comm_rank(); error("thrown through MPI"))
function survive()
    try
        MPI.Reduce_local(@cfunction(fail, Cvoid, (Int, Int, Int, Int)))
    catch thrown
        println(thrown.msg)
    end
    alone() # after an error
end
survive()
wait(@async survive())

from_c(_) = (alone(); 0) # foreign thread
let thread = Ref{UInt}()
    start = @cfunction(from_c, Int, (Int,))
    @ccall pthread_create(thread::Ptr{UInt}, 0::Int, start::Ptr{Cvoid}, 0::Int)::Cint
    while (@ccall pthread_tryjoin_np(thread[]::UInt, 0::Int)::Cint) != 0
        sleep(0.01)
    end
end

atexit(() -> MPI.Barrier()) # exit hook
