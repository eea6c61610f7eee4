"""`overlaptrace probe`: what an MPI really does, measured by small jobs under the user's launcher.

`run` is the entry. `survey` plans the cells, `cells` runs them and outlives their crashes, `job` owns one
launch, and `ranks/` is the code inside the job. `tracing` runs the progress cells again under the recorder,
and `verdicts` reads the analysis of that. `results` is what comes out, and `ranking` compares surveys made
under different `settings`.
"""
