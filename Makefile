PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test lint test-wheel benchmark

demo: $(INSTALLED)
	$(BIN)/latentfit demo

test: lint
	$(BIN)/pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test-wheel:
	PYTHON=$(PYTHON) scripts/check_install.sh wheel

benchmark: $(INSTALLED)
	$(BIN)/pip install --quiet -c constraints.txt -e '.[peers]'
	$(BIN)/python scripts/benchmark.py

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@
