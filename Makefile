PYTHON ?= python3
BIN := .venv/bin
# ",cu12" or ",cu13" where there is a GPU and a CUDA toolkit, which PyCUDA's build needs.
GPU_EXTRA := $(shell nvidia-smi -L >/dev/null 2>&1 && nvcc --version 2>/dev/null | sed -n 's/.*release \(1[23]\)\..*/,cu\1/p')

.PHONY: demo test lint sanitize benchmark
.PRECIOUS: .venv/installed-%

demo: .venv/installed-demo
	@$(BIN)/python examples/demo.py

test: .venv/installed-dev
	$(BIN)/python -m pytest $(ARGS)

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
	$(BIN)/python -m benchmarks.speed

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*$(GPU_EXTRA)]'
	@touch $@
