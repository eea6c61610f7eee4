.PHONY: bench-analysis

bench-analysis: $(MPICH)/.recorder $(MPICH)/.test $(OPENMPI)/.ready
	$(MPICH)/bin/python benchmarks/analysis.py $(ARGS)
