"""A 3D acoustic wave in Devito. DEVITO_MPI chooses how its halos are exchanged."""

from devito import Eq, Grid, Operator, TimeFunction, norm, solve

STEPS = 60

grid = Grid(shape=(192, 192, 192), extent=(1910.0, 1910.0, 1910.0))
pressure = TimeFunction(name="pressure", grid=grid, time_order=2, space_order=8)
pressure.data[:, 90:102, 90:102, 90:102] = 1.0

wave = pressure.dt2 - 1.5**2 * pressure.laplace
propagate = Operator([Eq(pressure.forward, solve(wave, pressure.forward))])
propagate.apply(time_m=1, time_M=STEPS, dt=1.0)

size = norm(pressure)
if grid.distributor.myrank == 0:
    print(f"{STEPS} steps, norm {size:.4f}")
