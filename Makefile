PYTHON ?= python3
CONDA ?= micromamba
BIN := .venv/bin
# ",cu12" or ",cu13" where there is a GPU and a CUDA toolkit, which PyCUDA's build needs.
GPU_EXTRA := $(shell nvidia-smi -L >/dev/null 2>&1 && nvcc --version 2>/dev/null | sed -n 's/.*release \(1[23]\)\..*/,cu\1/p')

# Many tests start a Python of their own, and each would compile the package's source again.
unexport PYTHONDONTWRITEBYTECODE

PARALLEL := --numprocesses auto --maxprocesses 4 --dist worksteal

# What runs on the newest Pythons: a folder for each layer that needs no library for files or for the GPU.
CORE := graph compiler compiled numpy memory backends runtime arrays fft ndimage signal registration
CORE_TESTS := $(addprefix tests/,$(CORE)) $(wildcard tests/test_*.py)

# Each environment's Python, as conda-forge names it.
PYTHON_minimum := python=$(shell sed -n 's/^requires-python = ">=\(.*\)"/\1/p' pyproject.toml)
PYTHON_newest := python
PYTHON_free-threaded := python=*=*_cp*t
PACKAGES_minimum := --resolution lowest-direct --editable '.[dev]'
PACKAGES_newest := --only-binary :all: --group core-tests
PACKAGES_free-threaded := $(PACKAGES_newest)

.PHONY: demo test test-minimum test-newest test-free-threaded lint sanitize benchmark
.PRECIOUS: .venv/installed-% .venvs/%/installed

demo: .venv/installed-demo
	@$(BIN)/python examples/demo.py

# Status 5 means that ARGS left no test for that pass, which is an error only if it is so for both.
test: .venv/installed-dev
	$(BIN)/python -m pytest -m 'alone and gpu' $(ARGS); alone=$$?; \
	$(BIN)/python -m pytest -m 'not (alone and gpu)' $(PARALLEL) $(ARGS); \
	case $$alone$$? in 00 | 05 | 50) ;; *) exit 1 ;; esac

# These environments have no PyCUDA.
test-minimum test-newest test-free-threaded: export ARENA_BACKEND := host

test-minimum: .venvs/minimum/installed
	$(<D)/bin/python -m pytest $(PARALLEL) --require-minimums $(ARGS)

test-newest: .venvs/newest/installed
	$(<D)/bin/python -m pytest $(PARALLEL) $(CORE_TESTS) $(ARGS)

test-free-threaded: .venvs/free-threaded/installed
	$(<D)/bin/python -m pytest $(PARALLEL) --require-no-gil $(CORE_TESTS) $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict arena

# The library asks the driver questions whose "no" is an error code, so those are not reported.
sanitize: .venv/installed-dev
	for tool in memcheck racecheck; do \
	  compute-sanitizer --tool $$tool --error-exitcode 1 --report-api-errors no \
	    $(BIN)/python -m pytest --require-gpu tests/project/test_kernels_run.py || exit; \
	done

benchmark: .venv/installed-dev
	$(BIN)/python -m benchmarks.accuracy
	$(BIN)/python -m benchmarks.field_accuracy
	$(BIN)/python -m benchmarks.turn_accuracy
	$(BIN)/python -m benchmarks.speed

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*$(GPU_EXTRA)]'
	@touch $@

# Made afresh, since uv keeps an installed version that is above a lowered minimum.
.venvs/%/installed: pyproject.toml Makefile
	@command -v $(CONDA) >/dev/null || { echo "$(CONDA) is missing: install it, or set CONDA=conda"; exit 1; }
	rm -rf $(@D)
	$(CONDA) create --quiet --yes --prefix $(abspath $(@D)) --override-channels --channel conda-forge \
	  '$(PYTHON_$*)' pip
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --root-user-action ignore uv
	$(@D)/bin/uv pip install --quiet --python $(@D)/bin/python $(PACKAGES_$*)
	@touch $@
