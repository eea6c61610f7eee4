# PoCL and the headers are Debian's: pocl-opencl-icd and ocl-icd-opencl-dev.
.PHONY: pyopencl accuracy-opencl

test: pyopencl
pyopencl: .venvs/pyopencl/.ready

.venvs/pyopencl/.ready: | $(MPICH)/pyvenv.cfg
	$(MPICH)/bin/pip install --quiet --no-deps --upgrade --target $(@D) \
	    pyopencl pytools platformdirs siphash24 typing_extensions
	touch $@

# It needs root, for two hosts on one machine.
accuracy-opencl: $(MPICH)/.test
	$(MPICH)/bin/python benchmarks/opencl_overlap.py $(ARGS)
