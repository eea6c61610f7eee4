.PHONY: test-slurm

# As root on Debian. The tests start the daemons themselves, with their own ports and files.
test-slurm: $(MPICH)/.recorder $(MPICH)/.test
	command -v slurmd >/dev/null || apt-get install -y --no-install-recommends slurmctld slurmd slurm-client munge
	$(MPICH)/bin/python -m pytest -m slow tests/run/test_slurm.py $(ARGS)
