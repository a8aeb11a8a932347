# Each target first sets up .venv and compiles the kernels, if need be.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist loadgroup

.PHONY: demo kernels test test-slow test-all lint docs benchmarks
.PRECIOUS: $(VENV)/with-%

$(VENV)/with-%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[build,$*]"
	touch $@

# This makes no file, so it runs each time. setup.py knows which kernels have changed.
ready-for-%: $(VENV)/with-%
	$(BIN)/python setup.py --quiet build_ext --inplace

demo: ready-for-demo
	$(BIN)/python docs/examples/compare_with_builtins.py

kernels: ready-for-build

test: ready-for-test
	$(PYTEST) -m "not slow"

test-slow: ready-for-test
	$(PYTEST) -m slow

test-all: test test-slow

lint: ready-for-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint \
		sklearn_linear_book/_native/*.pyx sklearn_linear_book/_native/*.pxd
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file setup.cfg --ignore-disjoint-bases \
		sklearn_linear_book._native
	$(BIN)/lint-imports

docs: ready-for-docs
	$(BIN)/python -m sphinx --quiet --fail-on-warning docs docs/_build

benchmarks: ready-for-peers
	$(BIN)/python -m benchmarks $(CASES)
