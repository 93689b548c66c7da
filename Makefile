PYTHON ?= python3
BIN := .venv/bin
PYTEST := -m pytest -q -n 2 --dist loadgroup

.PHONY: demo test peers counts lint notebooks wheel

demo: .venv/installed
	$(BIN)/graphrec train demo

# Most tests compile without LLVM's optimisations; `XLA_FLAGS= make test` turns them on for all.
test: .venv/installed-dev
	$(BIN)/python $(PYTEST)

# The PyTorch peers of benchmarks/compare.py. PyTorch takes 3 GB, so it has its own environment.
peers: .venv-peers/installed
	.venv-peers/bin/python -m pytest -q tests/bench/test_peers.py

# Compiles the step for an H100, which needs Linux but no GPU, and holds its counts to their limits.
counts: .venv-cuda/installed
	XLA_FLAGS= JAX_PLATFORMS=cpu .venv-cuda/bin/python -m pytest -q -n 2 tests/bench/test_counts.py

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Add --inplace to keep the outputs.
notebooks: .venv/installed-dev
	PATH="$(CURDIR)/$(BIN):$$PATH" jupyter-execute notebooks/*.ipynb

# Builds the wheel, installs it in a new environment, and runs it outside the checkout.
wheel: | $(BIN)/python
	rm -rf dist
	$(BIN)/python -m pip wheel -q --no-deps -w dist .
	set -e; place="$$(mktemp -d)"; trap 'rm -rf "$$place"' EXIT; \
	$(BIN)/python -m venv "$$place/env"; cd "$$place"; \
	env/bin/python -m pip install -q "$(CURDIR)"/dist/*.whl; \
	test -f env/lib/*/site-packages/graphrec_jax/py.typed; \
	env/bin/graphrec train demo; \
	env/bin/graphrec bench demo --rounds 1

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[dev]"
	touch $@ .venv/installed

.venv-peers/installed: pyproject.toml
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install -q -e ".[test]" "torch>=2.16.0"
	touch $@

# Of the cuda extra, compiling needs only XLA's plugin and NVIDIA's assembler.
.venv-cuda/installed: pyproject.toml
	$(PYTHON) -m venv .venv-cuda
	.venv-cuda/bin/python -m pip install -q -e ".[test]" "jax[cuda13-local]" nvidia-cuda-nvcc
	touch $@
