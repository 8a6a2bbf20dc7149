PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: demo test test-cuda lint bench

demo: $(READY)
	$(BIN)/torchboost demo

test: $(READY)
	$(BIN)/python -m pytest -q -m "not emulated"

test-cuda: $(READY)
	$(BIN)/python -m pytest -q -m emulated

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(READY)
	$(BIN)/pip install -q -c constraints.txt -e ".[bench]"
	$(BIN)/python -m bench $(ARGS)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e ".[dev]"
	touch $@
