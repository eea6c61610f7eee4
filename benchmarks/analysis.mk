# What the analysis costs, beside the release. ARGS="speed predict --scale 0.02" picks parts and shrinks them.
.PHONY: bench-analysis

# An installed package has its bytecode, so the working tree gets it too.
bench-analysis: $(MPICH)/.recorder $(MPICH)/.test
	$(MPICH)/bin/python -m compileall -q overlaptrace
	$(MPICH)/bin/python benchmarks/analysis.py $(ARGS)

.PHONY: bench-imports

bench-imports: $(MPICH)/.recorder
	$(MPICH)/bin/python benchmarks/imports.py $(ARGS)
