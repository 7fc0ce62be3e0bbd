# `make demo` and `make test` set up .venv on first use. PYTHON names the interpreter to build it from.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint results fit bench check-accuracy check-install check-models check-ttnn check-ascend check-kernels check-sanitizers

$(VENV)/.runtime: pyproject.toml hatch_build.py solver/engine/bounds.c
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "tilesat needs Python 3.11 or later: set PYTHON")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@# An editable install leaves this to the first run, which never does it under PYTHONDONTWRITEBYTECODE.
	@$(BIN)/python -m compileall -q hwprofiles costmodel solver tilesat
	@touch $@

$(VENV)/.extra-%: $(VENV)/.runtime
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@

demo: $(VENV)/.runtime
	@mkdir -p out
	$(BIN)/tilesat batch minicpm5-1b --hw ascend-950pr --hw blackhole-p150a --tokens 1,32,2048 -o out/minicpm5-1b.csv 2>&1

test: $(VENV)/.extra-dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 -m "not held_out"

lint: $(VENV)/.extra-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

results: $(VENV)/.runtime
	$(BIN)/python -m studies

fit: $(VENV)/.runtime
	$(BIN)/python -m studies.common.fit $(TARGETS)

bench: $(VENV)/.extra-bench
	$(BIN)/python -m benchmarks.solving
	$(BIN)/python -m benchmarks.cold_start

check-accuracy: $(VENV)/.extra-dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -m held_out tests/tilesat/calibration

check-sanitizers: $(VENV)/.extra-dev
	PYTHON=$(BIN)/python bash .ci/check-sanitizers

check-models:
	PYTHON=$(PYTHON) bash .ci/check-models

check-install:
	PYTHON=$(PYTHON) bash .ci/check-install

check-ttnn: $(VENV)/.runtime
	PYTHON=$(BIN)/python bash .ci/check-ttnn $(REFEREE_FLAGS)

check-ascend: $(VENV)/.runtime
	PYTHON=$(BIN)/python bash .ci/check-ascend

check-kernels: $(VENV)/.runtime
	PYTHON=$(BIN)/python bash .ci/check-kernels
