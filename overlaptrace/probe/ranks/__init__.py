"""The code that runs inside the probe's ranks. It needs mpi4py and NumPy, and nothing from overlaptrace.

`catalog`, `channel` and `thresholds` do not start MPI, so the driver may import them.
"""
