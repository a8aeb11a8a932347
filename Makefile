# Each target sets up .venv first, if need be.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs benchmarks

.venv/with-%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

demo: .venv/with-demo
	$(BIN)/python docs/examples/compare_with_builtins.py

test: .venv/with-test
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist loadgroup

lint: .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/with-docs
	$(BIN)/python -m sphinx --quiet --fail-on-warning docs docs/_build

benchmarks: .venv/with-peers
	$(BIN)/python -m benchmarks $(ROWS)
