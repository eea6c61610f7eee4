# Level Zero is tested on Intel's real loader and PTI, over a stand-in driver. No GPU is needed.
LEVEL_ZERO := .venvs/level-zero

.PHONY: level-zero

test test-slow: $(if $(CI),level-zero)
level-zero: $(LEVEL_ZERO)/.ready

$(LEVEL_ZERO)/.ready: | $(MPICH)/pyvenv.cfg
	@command -v micromamba >/dev/null && command -v apt-get >/dev/null || { \
	    echo "The Level Zero tests need micromamba, for conda-forge's loader, and apt-get, for Debian's headers." \
	         "Without them they are skipped." >&2; exit 1; }
	rm -rf $(@D)
	micromamba create --quiet --yes --prefix $(abspath $(@D))/loader --channel conda-forge level-zero=1.33
	$(MPICH)/bin/pip install --quiet --no-deps --ignore-installed --prefix $(@D)/pti \
	    intel-pti==1.2.0 'intel-cmplr-lib-rt==2026.2.*'
	cd $(@D) && apt-get -qq download libze-dev && dpkg-deb --extract libze-dev_*.deb headers
	touch $@
