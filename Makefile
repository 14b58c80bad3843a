PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --editable

.PHONY: demo test test-slow test-gpu docs

demo: .venv/.package
	$(BIN)/python examples/cartpole.py

# Numba's cache does not notice a change to a kernel that another file calls, so the tests compile afresh.
test: .venv/.dev docs
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	rm -rf build/numba
	NUMBA_CACHE_DIR=$(CURDIR)/build/numba OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

test-slow: .venv/.dev
	$(BIN)/pytest -m slow

# With the Python that has torch for your GPU, in which `pip install -e '.[dev]' 'jax[cuda13]'` has been run with SWIG at hand.
test-gpu:
	$(PYTHON) -c "import torch; assert torch.cuda.is_available(), 'There is no GPU.'"
	$(PYTHON) -m pytest -k cuda
	$(PYTHON) -m benchmarks.search gpu
	$(PYTHON) -m benchmarks.devices

docs: .venv/.dev
	$(BIN)/sphinx-build --quiet --fail-on-warning docs docs/_build

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.package: setup.cfg | $(BIN)/pip
	$(INSTALL) .
	touch $@

# Box2D has no wheel. Its build calls SWIG, which pip's isolation would hide.
.venv/.dev: setup.cfg | $(BIN)/pip
	$(BIN)/pip install --quiet setuptools swig
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/pip install --quiet --no-build-isolation box2d-py
	$(INSTALL) '.[dev]'
	touch $@
