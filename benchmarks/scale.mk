.PHONY: bench-scale

bench-scale: $(MPICH)/.recorder $(MPICH)/.test
	$(MPICH)/bin/python benchmarks/scale.py $(ARGS)
