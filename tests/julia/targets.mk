# A `julia` on the PATH serves. Without one, micromamba installs conda-forge's, which takes about 1 GB.
JULIA_VERSION ?= 1.12

.PHONY: julia test-julia

# Elsewhere the tests skip without it.
test: $(if $(CI),julia)
julia: $(if $(shell command -v julia),,.venvs/julia/bin/julia)

.venvs/julia/bin/julia:
	@command -v micromamba >/dev/null || { echo "Put julia or micromamba on the PATH." >&2; exit 1; }
	micromamba create --yes --quiet --prefix $(abspath .venvs/julia) --override-channels --channel conda-forge \
	    julia=$(JULIA_VERSION)

test-julia: julia cuda $(MPICH)/.test $(OPENMPI)/.ready
	$(MPICH)/bin/python -m pytest tests/julia -m 'slow or not slow' $(ARGS)
