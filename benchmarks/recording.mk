# What recording costs. ARGS="calls --launches 15" picks parts and lengthens them.
.PHONY: bench-recording

bench-recording: $(MPICH)/.recorder $(MPICH)/.test $(OPENMPI)/.ready
	cd benchmarks && $(abspath $(MPICH))/bin/python -m recording $(ARGS)
