PYTHON ?= python3
CORES ?= all
BIN := .venv/bin
# Hundreds of short jobs would each compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-slow lint bench

run: .venv/installed
	$(BIN)/bnnbench run --cores $(CORES) --resources gpu=1 $(ARGS)

test: MARKED = not slow
test-slow: MARKED = slow
test test-slow: .venv/testable
	$(BIN)/pytest --numprocesses=auto --maxprocesses=8 --dist=loadfile --no-loadscope-reorder -m '$(MARKED)' $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/snakefmt --check Snakefile workflow/rules
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python scripts/import_cycles.py

bench: .venv/installed
	$(BIN)/pip install --quiet --constraint envs/pins.txt --editable '.[bench]'
	$(BIN)/python -m benchmarks.gpu steps others
	$(BIN)/python -m benchmarks.engines
	$(BIN)/python -m benchmarks.ensembles
	$(BIN)/python -m benchmarks.gp_ard
	$(BIN)/python -m benchmarks.microcanonical
	$(BIN)/python -m benchmarks.baselines
	$(BIN)/python -m benchmarks.predictions
	$(BIN)/python -m benchmarks.jobs
	$(BIN)/python -m benchmarks.large_grid

.venv/testable: .venv/installed
	$(BIN)/pip install --quiet --constraint envs/pins.txt --editable '.[examples,fused]'
	touch $@

.venv/installed: pyproject.toml envs/pins.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "bnnbench needs Python 3.11 or newer: run make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint envs/pins.txt --editable '.[dev,slurm]'
	touch $@
