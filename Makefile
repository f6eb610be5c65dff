PYTHON ?= python3
VENV ?= .venv
OUT ?= results

.PHONY: run test lint

# Sweep the built-in pools, print the result and write the report.
run: $(VENV)/.installed
	$(VENV)/bin/sweep run --out $(OUT)/sweep.zarr
	$(VENV)/bin/sweep report $(OUT)/sweep.zarr --out $(OUT)/report

test: $(VENV)/.installed-test
	$(VENV)/bin/pytest $(ARGS)

lint: $(VENV)/.installed-lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(VENV)/bin/python
	@echo "Installing into $(VENV). This happens once."
	$(VENV)/bin/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/.installed-%: pyproject.toml | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --editable ".[$*]"
	@touch $@
