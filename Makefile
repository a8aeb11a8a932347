# Each target sets up .venv first, if need be.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist loadgroup

.PHONY: demo test test-slow test-all lint docs benchmarks

$(VENV)/with-%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

demo: $(VENV)/with-demo
	$(BIN)/python docs/examples/compare_with_builtins.py

test: $(VENV)/with-test
	$(PYTEST) -m "not slow"

test-slow: $(VENV)/with-test
	$(PYTEST) -m slow

test-all: test test-slow

lint: $(VENV)/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/with-docs
	$(BIN)/python -m sphinx --quiet --fail-on-warning docs docs/_build

benchmarks: $(VENV)/with-peers
	$(BIN)/python -m benchmarks $(CASES)
