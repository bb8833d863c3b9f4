# Each target sets up what it needs, in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench race

demo: .venv/.base
	$(BIN)/python examples/tour.py
	$(BIN)/python examples/strings.py

test: .venv/.dev
	$(BIN)/cs233fast warm
	$(BIN)/python -m pytest --numprocesses=2 --dist=worksteal $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/asv check --python=same

bench: .venv/.dev
	$(BIN)/asv machine --yes
	$(BIN)/asv run --python=same --show-stderr $(ARGS)

race: .venv/.bench
	$(BIN)/python -m benchmarks.race $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
