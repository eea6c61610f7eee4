using MPI

synchronize() = @ccall "libcuda.so.1".cudaDeviceSynchronize()::Cint # sync

Libc.Libdl.dlopen("libcuda.so.1")
MPI.Init()
synchronize() # first
synchronize() # second
