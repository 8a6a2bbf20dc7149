PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
# Two processes of one thread each beat one of two. Tests that need more threads set them.
PYTEST := OMP_NUM_THREADS=1 OMP_WAIT_POLICY=passive $(BIN)/python -m pytest -q -n 2 --dist worksteal

.PHONY: demo test test-cuda test-onnx lint bench

demo: $(READY)
	$(BIN)/torchboost demo

test: $(READY)
	$(PYTEST)

test-cuda: $(READY)
	$(PYTEST) tests/gpu

# The oldest onnxruntime that loads our files, and one that confuses a leaf with a split of the same number.
test-onnx: $(READY)
	for version in 1.21.0 1.22.0; do \
		$(BIN)/pip install -q --upgrade --no-deps --target .venv/onnxruntime-$$version onnxruntime==$$version && \
		PYTHONPATH=.venv/onnxruntime-$$version $(PYTEST) tests/estimators/test_explaining.py -k onnx || exit 1; \
	done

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
