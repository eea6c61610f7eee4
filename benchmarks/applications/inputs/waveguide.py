"""Light in a straight waveguide, in Meep."""

import meep

STEPS, RESOLUTION, COURANT = 400, 64, 0.5

simulation = meep.Simulation(
    cell_size=meep.Vector3(16, 8),
    boundary_layers=[meep.PML(1.0)],
    geometry=[meep.Block(meep.Vector3(meep.inf, 1, meep.inf), material=meep.Medium(epsilon=12))],
    sources=[meep.Source(meep.ContinuousSource(frequency=0.15), meep.Ez, meep.Vector3(-7, 0))],
    resolution=RESOLUTION,
    Courant=COURANT,
)
simulation.run(until=STEPS * COURANT / RESOLUTION)

if meep.am_master():
    print(f"{simulation.fields.t} steps")
