# A package that the tests install in a depot. Its code runs from its package image.
module Halo

using MPI

@inline meet() = MPI.Barrier()

@noinline function update()
    meet()
    nothing
end

macro twice(statement)
    quote
        $(esc(statement))
        $(esc(statement))
    end
end

precompile(update, ())

end
