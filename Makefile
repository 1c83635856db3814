PYTHON ?= python3
VENV ?= .venv
JOBS ?= 2
BIN := $(VENV)/bin

# Modules are compiled as they are first imported, not all at install, and the tests start hundreds of processes.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: lab dev test lint extension
lab: $(VENV)/.installed
	$(BIN)/python -m workbench lab $(ARGS)

dev: $(VENV)/.installed-dev

test: dev
	$(BIN)/python -m pytest --numprocesses $(JOBS) --dist loadfile $(ARGS)

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Only this target needs Node.js: its results are committed.
extension: dev
	cd extensions && npm ci --no-audit --no-fund && PATH="$(abspath $(BIN)):$$PATH" && npm run check && npm run build

# Installing copies the JupyterLab extension, so a new build of it installs again.
$(VENV)/.installed-dev: EXTRAS = [dev]
$(VENV)/.installed $(VENV)/.installed-dev: pyproject.toml $(wildcard extensions/labextension/package.json)
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-compile --editable '.$(EXTRAS)'
	touch $(sort $(VENV)/.installed $@)
