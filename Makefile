# The Python that makes the environment. By default, the first on PATH that is new enough.
PYTHON ?=
VENV ?= .venv
OUT ?= results

install = @scripts/install.sh "$(PYTHON)" "$(VENV)"

.PHONY: run test lint docs

# Sweep the built-in pools, print the result and write the report. A cube cannot gain analyses, so
# this one has another name than the paper-only sweep.zarr that an earlier release may have left.
run:
	$(install)
	"$(VENV)/bin/sweep" run --analysis paper --analysis clipped --analysis beams --out "$(OUT)/analyses.zarr"
	"$(VENV)/bin/sweep" report "$(OUT)/analyses.zarr" --out "$(OUT)/report"

test:
	$(install) test
	"$(VENV)/bin/pytest" --numprocesses 2 --dist loadgroup $(ARGS)

lint:
	$(install) lint
	"$(VENV)/bin/ruff" check .
	"$(VENV)/bin/ruff" format --check .
	"$(VENV)/bin/mypy"
	"$(VENV)/bin/lint-imports"

# Build the manual, with its generated reference, into site/. Any warning fails.
docs:
	$(install) docs
	NO_MKDOCS_2_WARNING=1 "$(VENV)/bin/mkdocs" build --strict
