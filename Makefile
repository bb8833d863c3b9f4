# Each target sets up what it needs, in .venv or .venv-lowest.
PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv-lowest
# pip compiles no bytecode here, so each module must keep its own from its first import.
unexport PYTHONDONTWRITEBYTECODE
# An editable install compiles nothing, and so needs no compiler to build with.
.venv/.%: export CS233FAST_KERNELS = none

# ALL=1 adds the slow tests.
PYTEST = pytest --numprocesses=2 --dist=worksteal $(if $(ALL),,-m 'not slow') $(ARGS)
KERNELS ?= portable
BASE ?= main
RANGE ?= HEAD~10..HEAD

.PHONY: demo test upstream accelerated lowest lint docs wheel installs bench race sweep performance regress history

demo: .venv/.base
	$(BIN)/python examples/tour.py

test: .venv/.dev
	$(BIN)/cs233fast warm
	$(BIN)/python -m $(PYTEST)

upstream: .venv/.dev
	$(BIN)/cs233fast warm
	$(BIN)/python -m pytest -c tests/upstream/pytest.ini --rootdir=.venv --numprocesses=2 --quiet $(ARGS)

accelerated: .venv/.dev
	$(MAKE) upstream ARGS="--accelerated $(ARGS)"

lowest: $(LOWEST)/.dev
	$(LOWEST)/bin/cs233fast warm
	$(LOWEST)/bin/python -m $(PYTEST)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/asv check --python=same

docs: .venv/.dev
	$(BIN)/sphinx-build --quiet --fail-on-warning docs/api build/api
	@echo "Open build/api/index.html"

# It reuses the kernels that `make test` has compiled, so KERNELS=native is then quick.
wheel: .venv/.dev
	rm -rf dist
	CS233FAST_KERNELS=$(KERNELS) $(BIN)/python -m build --no-isolation --sdist --wheel
	PYTHON=$(PYTHON) .ci/try-install $(CURDIR)/dist/*.whl

installs: wheel
	PYTHON=$(PYTHON) .ci/try-install $(CURDIR)/dist/*.tar.gz
	PYTHON=$(PYTHON) .ci/try-install git+file://$(CURDIR)

bench: .venv/.dev
	$(BIN)/asv machine --yes
	$(BIN)/asv run --python=same --show-stderr $(ARGS)

race: .venv/.bench
	$(BIN)/python -m benchmarks.race $(ARGS)

sweep: .venv/.bench
	$(BIN)/python -m benchmarks.sweep $(ARGS)

performance: .venv/.bench
	$(BIN)/cs233fast warm
	$(BIN)/python -m benchmarks.performance $(ARGS)

# make turns every failure into status 2, except a 1 from a "+" line under --question.
ifeq ($(MAKECMDGOALS),regress)
MAKEFLAGS += --question
endif
regress:
	+@MAKEFLAGS= $(MAKE) --silent PYTHON=$(PYTHON) .venv/.dev
	+MAKEFLAGS= $(BIN)/python -m benchmarks.regress $(BASE) $(ARGS)

# Old commits fail the benchmarks of what they lack, for which asv exits with 2.
history: .venv/.dev
	$(BIN)/asv machine --yes
	$(BIN)/asv run --skip-existing-successful $(ARGS) $(RANGE) || test $$? = 2
	$(BIN)/asv publish
	@echo "Look at the site with: $(BIN)/asv preview"

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[$*]"
	touch $@ .venv/.base

# What users install is pinned to its lower bound. The test tools are the newest that allow that.
$(LOWEST)/.dev: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m pip install --quiet uv
	$(LOWEST)/bin/uv pip compile pyproject.toml --python $(LOWEST) --extra dask --extra plot \
		--resolution lowest-direct --no-deps --no-header --no-annotate -o $(LOWEST)/pins.txt
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) -c $(LOWEST)/pins.txt --editable ".[dev]"
	touch $@
