PYTHON ?= python3
BIN := .venv/bin
OLDEST ?= .venv-oldest
PYTEST := -m pytest -q -n 2 --dist loadfile

.PHONY: demo test oldest lint notebooks wheel

demo: .venv/installed
	$(BIN)/graphrec train demo

test: .venv/installed-dev
	$(BIN)/python $(PYTEST)

# The suite on the oldest Python, with each dependency at its lower bound in pyproject.toml.
oldest: $(OLDEST)/installed
	$(OLDEST)/bin/python $(PYTEST)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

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

# Exact pins, so that a bound which cannot be installed fails here and is not quietly raised.
$(OLDEST)/installed: pyproject.toml
	python3.11 -m venv $(OLDEST)
	$(OLDEST)/bin/python -c "import tomllib; \
	project = tomllib.load(open('$<', 'rb'))['project']; \
	print('\n'.join(project['dependencies']).replace('>=', '=='))" > $(OLDEST)/pins.txt
	$(OLDEST)/bin/python -m pip install -q --no-compile -r $(OLDEST)/pins.txt -e ".[test]"
	touch $@
