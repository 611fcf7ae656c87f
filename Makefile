PYTHON ?= python3
BIN := .venv/bin
# PyPI's torch for Linux brings 3 GB of CUDA libraries. pip prefers the CPU build, if it finds one here.
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu

.PHONY: demo test lint install

demo: install
	$(BIN)/foretest demo

# With bytecode, even where Python is told to write none, or each process of a test would compile.
test: install
	@$(BIN)/python -m compileall -q build/__editable__.*
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal -q

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The strict editable install links file by file, so it is repeated to pick up new ones.
install: .venv/libraries
	@$(BIN)/pip install -q --no-build-isolation --no-deps -e . --config-settings editable_mode=strict

.venv/libraries: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -c constraints.txt setuptools
	$(BIN)/pip install -c constraints.txt --no-deps --timeout 15 --retries 1 --extra-index-url $(TORCH_INDEX) torch
	$(BIN)/pip install -c constraints.txt --no-build-isolation -e ".[dev]" --config-settings editable_mode=strict
	touch $@
