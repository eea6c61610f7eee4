# Real applications, checked for their steps and names. It installs Debian's packages, so it needs root once.
# ARGS="petsc meep --keep DIR" picks some, and keeps their traces and reports.
.PHONY: applications

applications: $(MPICH)/.recorder $(MPICH)/.test
	cd benchmarks && $(abspath $(MPICH))/bin/python -m applications $(ARGS)
