PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CUDA_VENV ?= .venv-cuda

.PHONY: demo test test-slow test-wings test-wheel test-optimised test-cuda lint reference bench

demo: $(VENV)/.installed
	$(BIN)/longrnn demo

test: $(VENV)/.installed
	@$(BIN)/python -m compileall -q longrnn  # or under PYTHONDONTWRITEBYTECODE each subprocess would
	$(BIN)/pytest -q -n 2 --dist worksteal -m "not slow"

test-slow: $(VENV)/.installed
	$(BIN)/pytest -q -n 2 --dist worksteal -m slow

# The deletion test, for each wing. `make -j 2 test-wings` runs two at a time.
test-wings: without-text without-genomes without-recordings

without-%: $(VENV)/.installed
	.ci/without-wing $(VENV) $*

test-wheel: $(VENV)/.installed
	.ci/wheel $(VENV)

# `make test` turns most of XLA's optimisations off. This checks exactness and resuming on the machine code that users get.
test-optimised: $(VENV)/.installed
	JAX_DISABLE_MOST_OPTIMIZATIONS=0 $(BIN)/pytest -q \
		'tests/stitch/test_gradients.py::test_stitched_gradients_equal_whole_sequence_autodiff[lstm-2-True-float64-1e-10]' \
		tests/training/test_resume.py::test_a_killed_run_resumes_to_the_same_bits

# It needs no GPU, and about 5 GB for NVIDIA's compiler and libraries.
test-cuda: $(CUDA_VENV)/.installed
	JAX_PLATFORMS=cpu $(CUDA_VENV)/bin/pytest -q -s tests/cuda

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Writes docs/api.md and docs/settings.md from the code.
reference: $(VENV)/.installed
	$(BIN)/python -m tools.reference

bench: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable '.[experiments]'
	$(BIN)/python -m experiments.speed.training_speed
	$(BIN)/python -m experiments.speed.tagging_speed

$(VENV)/.installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "longrnn needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

$(CUDA_VENV)/.installed: pyproject.toml
	test -x $(CUDA_VENV)/bin/pip || $(PYTHON) -m venv $(CUDA_VENV)
	$(CUDA_VENV)/bin/pip install --quiet --editable '.[cuda13]' beartype pytest
	touch $@
