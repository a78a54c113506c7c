# Each target first makes .venv, with the pinned packages of requirements-dev.txt.

VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin

.PHONY: demo test lint docs benchmarks bands calibration coverage sweep pins

demo: .venv/ready
	$(BIN)/python examples/advertising.py

test: .venv/ready
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/ready
	$(BIN)/python -m pip install -q -c requirements-dev.txt --group docs
	$(BIN)/python docs/site/build.py

benchmarks: .venv/ready
	$(BIN)/python -m pip install -q -c requirements-dev.txt --group benchmarks
	$(BIN)/python -m benchmarks

bands calibration coverage sweep: .venv/ready
	$(BIN)/python -m benchmarks.$@

pins:
	uv pip compile -q pyproject.toml --all-extras --group dev --universal --python-version $(VERSION) \
		--upgrade --no-header --no-annotate -o requirements-dev.txt

.venv/ready: pyproject.toml requirements-dev.txt .python-version
	@command -v $(PYTHON) >/dev/null || { echo "bayesglm needs Python $(VERSION). Name it: make PYTHON=/path/to/python"; exit 1; }
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install -q --upgrade "pip>=25.1"
	$(BIN)/python -m pip install -q -r requirements-dev.txt -e .
	touch $@
