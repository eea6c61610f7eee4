.PHONY: gate gate-baselines regressions

# The project's own samples, gated as a user would gate a program. docs/ci.md describes it.
gate: $(MPICH)/.recorder $(MPICH)/.test
	$(MPICH)/bin/python -m pytest ci --junitxml=build/gate/junit.xml --overlap-keep=build/gate $(ARGS)

gate-baselines:
	$(MAKE) gate ARGS=--overlap-update

regressions: $(MPICH)/.recorder $(MPICH)/.test
	$(MPICH)/bin/python benchmarks/regressions.py $(ARGS)
