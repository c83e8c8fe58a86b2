PYTHON ?= $(or $(shell command -v python$$(cat .python-version)),python3)
BIN := .venv/bin

.PHONY: demo test test-slow lint format kernels worker-kernels

demo: .venv/installed
	$(BIN)/kst-tutor demo

test: .venv/installed
	$(BIN)/python -m compileall -q kst_core streams tests  # even where Python may not write bytecode
	$(MAKE) --no-print-directory --jobs 3 lint worker-kernels kernels
	$(BIN)/pytest --numprocesses 3 --dist worksteal

test-slow: kernels
	$(BIN)/pytest --slow

# Compiled beforehand, or each test process would compile them for itself.
kernels: .venv/installed
	$(BIN)/python -m streams.warm_up

worker-kernels: .venv/installed
	$(BIN)/python -c 'import streams.app; streams.app.compile_kernels()'

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: .venv/installed
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

.venv/installed: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[test]'
	touch $@
