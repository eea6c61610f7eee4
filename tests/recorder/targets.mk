# The recorder's and the reader's checks beyond `make test`. docs/development.md says what each runs.
.PHONY: sanitize sanitize-quick sanitize-threads mpi4py-suite mutations test-pythons

RECORDER_PYTEST := $(MPICH)/bin/python -m pytest
RECORDER_TEST_TOOLS := $(MPICH)/.recorder $(MPICH)/.test $(OPENMPI)/.ready
SANITIZE_asan := address,undefined
SANITIZE_tsan := thread

# Only the recorder is instrumented, so the sanitizer's runtime is preloaded before it.
# UCX patches mmap and madvise as the sanitizers do, and they do not survive its probe of process_vm_readv.
# Without CMA it would use TCP too, over which MPICH 4.0 often hangs in MPI_Finalize, traced or not.
sanitized = UCX_MEM_EVENTS=no UCX_TLS=^cma,tcp \
	RECORDER_PRELOAD=$$($(CC) -print-file-name=lib$(1).so):$(CURDIR)/build/$(1)/liboverlaptrace.so
# MPI libraries leak, and some tests crash on purpose.
UNDER_ASAN := ASAN_OPTIONS=detect_leaks=0:handle_segv=0 $(call sanitized,asan) $(RECORDER_PYTEST)
UNDER_TSAN := TSAN_OPTIONS=ignore_noninstrumented_modules=1:halt_on_error=1 $(call sanitized,tsan) \
	setarch --addr-no-randomize $(RECORDER_PYTEST)

sanitize: sanitize-threads build/asan/liboverlaptrace.so
	$(UNDER_ASAN) tests/recorder $(ARGS)

sanitize-quick: $(RECORDER_TEST_TOOLS) build/asan/liboverlaptrace.so
	$(UNDER_ASAN) $(addprefix tests/recorder/test_,messages.py operations.py watching.py processes.py limits.py) \
		-k '(mpich or openmpi) and not (debian or abi or spawned or polls or peers_are or two_groups)'

# The watcher and the writer: several threads and the sampler, on mapped files and with plain writes.
sanitize-threads: $(RECORDER_TEST_TOOLS) build/tsan/liboverlaptrace.so
	$(UNDER_TSAN) tests/recorder -k '(threads and not openmpi) or mpich-mark-0'

build/%/liboverlaptrace.so: $(RECORDER_SOURCES) $(MPICH)/.lint
	PATH="$(CURDIR)/$(MPICH)/bin:$$PATH" cmake -S interpose -B $(@D) -DCMAKE_BUILD_TYPE=Debug \
		-DOVERLAPTRACE_SANITIZE=$(SANITIZE_$*) -DPython_EXECUTABLE=$(CURDIR)/$(MPICH)/bin/python >/dev/null
	PATH="$(CURDIR)/$(MPICH)/bin:$$PATH" cmake --build $(@D) --target overlaptrace --parallel 2 >/dev/null
	touch $@

mpi4py-suite: $(RECORDER_TEST_TOOLS) build/mpi4py/test
	$(RECORDER_PYTEST) -m slow tests/recorder/test_mpi4py_suite.py $(ARGS)

# The tests are only in the source distribution, and must be those of the installed version.
build/mpi4py/test: | $(MPICH)/.recorder
	$(MPICH)/bin/pip download --quiet --no-deps --no-binary mpi4py --dest $(@D) \
		mpi4py==$$($(MPICH)/bin/python -c 'import mpi4py; print(mpi4py.__version__)')
	tar -xf $(@D)/mpi4py-*.tar.gz -C $(@D) --strip-components 1

mutations: $(RECORDER_TEST_TOOLS)
	$(RECORDER_PYTEST) -m slow tests/reader $(ARGS)

# The recorder reads the interpreter's own structures, which change between versions. A "t" is free-threaded.
PYTHONS := 3.9 3.10 3.12 3.13 3.14 3.15 3.14t

test-pythons: $(RECORDER_TEST_TOOLS) cuda $(PYTHONS:%=.venvs/pythons/%/.ready)
	$(RECORDER_PYTEST) -m slow tests/recorder/test_pythons.py $(ARGS)

.venvs/pythons/%/.ready:
	micromamba create --yes --quiet --prefix $(abspath $(@D)) --override-channels --channel conda-forge \
	    $(if $(findstring t,$*),python-freethreading,python)=$(subst t,,$*) pip
	$(@D)/bin/python -m pip install --quiet --root-user-action ignore mpi4py
	touch $@
