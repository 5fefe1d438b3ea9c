PYTHON ?= $(shell command -v python3.11 || command -v python3 || echo python)
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
# One more than there are cores, since many tests wait for a server or a deadline.
WORKERS ?= $(shell $(BIN)/python -c 'import os; print(os.cpu_count() + 1)')

.PHONY: test demo lint

test: .venv/.dev
	$(BIN)/python -m pytest -n $(WORKERS)

demo: .venv/.runtime
	$(BIN)/python examples/demo.py

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.runtime: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/.dev: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@ .venv/.runtime

.venv/pyvenv.cfg:
	@"$(PYTHON)" -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=/path/to/python")'
	"$(PYTHON)" -m venv .venv || { rm -f $@; exit 1; }
