# Each target sets up what it needs in a virtual environment, and rebuilds when a source changes.
#
#   make demo          generate a click log, train a model, score a holdout
#   make test          run the tests; ARGS goes to pytest
#   make lint          ruff, cython-lint and mypy
#   make docs          build the manual into out/site; a warning is an error
#   make docs-output   run the manual's programs, and rewrite their output and pictures in docs/
#   make bench         run the benchmarks; ARGS="fit/standard kernels" chooses some
#   make sanitize      run the tests under AddressSanitizer and UBSan (Linux, gcc)
#   make wheel         build and check dist/: an sdist of the last commit, and a wheel from it
#   make test-pythons  test that wheel on each of PYTHONS
#   make test-oldest   test that wheel with the oldest dependencies that it declares
#   make test-newest   test its estimators with the newest scikit-learn, on the last of PYTHONS
#   make clean         remove all that these made, except the results in out/

PYTHON ?= python3
PYTHONS ?= python3.11 python3.12 python3.13

# The variants of `make test` below set these on the command line.
VENV = .venv
WHEELS = build/wheel

BIN = $(abspath $(VENV))/bin
ACTIVE = PATH="$(BIN):$$PATH"
PIP = "$(BIN)/python" -m pip --quiet --disable-pip-version-check
# Folders are listed too, since removing a file changes only its folder.
SOURCES := pyproject.toml meson.build $(shell find src -name __pycache__ -prune -o -print)

.PHONY: demo test lint docs docs-output bench sanitize wheel test-pythons test-oldest test-newest \
	clean
.NOTPARALLEL:
.DELETE_ON_ERROR:
.PRECIOUS: build/%/.built

demo: $(VENV)/has-report
	$(ACTIVE) sh examples/demo.sh out/demo

test: $(VENV)/has-test
	$(ACTIVE) $(TEST_ENV) python -m pytest $(ARGS)

lint: $(VENV)/has-lint
	$(ACTIVE) ruff check .
	$(ACTIVE) ruff format --check .
	$(ACTIVE) cython-lint $(filter %.pyx %.pxd %.pxi,$(SOURCES))
	$(ACTIVE) mypy

# Built afresh, since Sphinx does not repeat the warnings of a page that has not changed.
docs: $(VENV)/has-docs
	rm -rf out/site
	$(ACTIVE) sphinx-build --quiet --fail-on-warning --fresh-env --doctree-dir build/doctrees \
		--conf-dir docs . out/site
	@echo "Open out/site/docs/index.html"

docs-output: $(VENV)/has-test
	$(ACTIVE) python docs/run_examples.py
	$(ACTIVE) python docs/plot_quality.py

bench: $(VENV)/has-bench
	$(ACTIVE) python -m benchmarks $(ARGS)

# Python itself is not instrumented, so the runtime is preloaded, with libstdc++ for the
# dependencies that throw. Python never frees some of its memory, so leaks are not checked.
SANITIZE_OPTIONS = b_sanitize=address,undefined b_lundef=false debug=true optimization=1
SANITIZE_BUILD = $(addprefix -Csetup-args=-D,$(SANITIZE_OPTIONS))
SANITIZE_ENV = PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 \
	LD_PRELOAD=$(shell $(CC) -print-file-name=libasan.so):libstdc++.so.6

sanitize:
	$(MAKE) test VENV=.venv-sanitize WHEELS=build/sanitize BUILD_FLAGS="$(SANITIZE_BUILD)" \
		TEST_ENV="$(SANITIZE_ENV)" ARGS='--capture=sys $(ARGS)'

wheel: dist/.built

test-pythons: dist/.built
	for python in $(PYTHONS); do \
		version=$$("$$python" -c 'import sys; print(*sys.version_info[:2], sep=".")') && \
		$(MAKE) test PYTHON="$$python" VENV=.venv-$$version WHEELS=dist || exit; \
	done

test-oldest: dist/.built build/oldest.txt
	$(MAKE) test VENV=.venv-oldest WHEELS=dist INSTALL_FLAGS="--constraint build/oldest.txt"

# scikit-learn 1.10 cannot be installed on Python 3.11, which the other targets may be using.
test-newest: dist/.built
	$(MAKE) test PYTHON="$(lastword $(PYTHONS))" VENV=.venv-newest WHEELS=dist \
		INSTALL_FLAGS="'scikit-learn>=1.10'" ARGS='tests/estimators $(ARGS)'

clean:
	rm -rf .venv .venv-* build dist

$(VENV)/has-pip:
	@"$(PYTHON)" -c 'import sys; sys.version_info >= (3, 11) or sys.exit( \
		"clicklogit needs Python 3.11 or later: make PYTHON=/path/to/python3.11 ...")'
	"$(PYTHON)" -m venv $(VENV)
	touch $@

build/%/.built: $(SOURCES) | $(VENV)/has-pip
	rm -rf $(@D)
	$(PIP) wheel --no-deps --wheel-dir $(@D) $(BUILD_FLAGS) .
	touch $@

# Forced, since pip would keep an installed wheel of the same version.
$(VENV)/from-$(notdir $(WHEELS)): $(WHEELS)/.built | $(VENV)/has-pip
	rm -f $(VENV)/from-*
	$(PIP) install --force-reinstall --no-deps $(WHEELS)/*.whl
	touch $@

# The dependencies, with those of one extra.
$(VENV)/has-%: $(VENV)/from-$(notdir $(WHEELS))
	$(PIP) install $(INSTALL_FLAGS) "$$(echo $(WHEELS)/*.whl)[$*]"
	touch $@

RELEASE = PATH="$(abspath .venv-release)/bin:$$PATH"

.venv-release/ready:
	"$(PYTHON)" -m venv .venv-release
	$(RELEASE) python -m pip --quiet --disable-pip-version-check install build twine \
		'auditwheel; sys_platform == "linux"' 'patchelf; sys_platform == "linux"'
	touch $@

dist/.built: $(SOURCES) $(wildcard $(shell git rev-parse --git-path logs/HEAD 2>/dev/null)) \
		| .venv-release/ready
	rm -rf dist
	$(RELEASE) python -m build --quiet
ifeq ($(shell uname),Linux)
	$(RELEASE) auditwheel repair --wheel-dir dist dist/*.whl
	rm dist/*-linux_*.whl
endif
	$(RELEASE) twine check --strict dist/*
	touch $@

# Every "name>=version" that a user's installation can ask for, as "name==version".
build/oldest.txt: pyproject.toml
	mkdir -p build
	sed -n '/^dependencies/,/^bench/p' $< | grep -o '"[^"]*>=[^"]*"' \
		| grep -v -e pytest -e hypothesis | sed 's/"//g; s/\[.*\]//; s/>=/==/' | sort -u > $@
