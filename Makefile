# Each target builds the part of the environment that it needs, in $(VENV). Only Python 3.11+ is required.
PYTHON ?= python3
VENV ?= .venv
LOWEST ?= .venv-lowest
# One for each Python that the caller names, as in: make test-newest PYTHON=python3.14
NEWEST ?= .venv-newest-$(shell $(PYTHON) -c 'import sys; print(sys.implementation.cache_tag)')
BIN := $(VENV)/bin
PIP := -m pip install --quiet --disable-pip-version-check

.PHONY: run test lint unit notebooks test-wheel test-site test-install test-lowest test-newest lab site bench
.NOTPARALLEL:
test unit notebooks test-wheel test-site test-install test-lowest test-newest: export LFRAC_OFFLINE = 1
# Two workers share the cores.
unit notebooks test-lowest test-newest: export OMP_NUM_THREADS = 1
UNIT := -m pytest -n 2 --dist worksteal

run: $(VENV)/.has-runtime
	$(BIN)/lfrac reproduce --quick

test: lint unit notebooks test-wheel

lint: $(VENV)/.has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

unit: $(VENV)/.has-dev
	$(BIN)/python $(UNIT)

notebooks: $(VENV)/.has-dev
	$(BIN)/python .ci/run_notebooks.py -n 2 --dist loadscope

test-wheel: $(VENV)/.has-dev
	$(BIN)/python .ci/check_install.py

test-install: $(VENV)/.has-dev
	$(BIN)/python .ci/check_install.py --all

test-lowest: $(LOWEST)/.has-lowest
	$(LOWEST)/bin/python $(UNIT)

# The variable, unlike pytest's own flag, also reaches the programs and workers that a test starts.
test-newest: $(NEWEST)/.has-newest
	PYTHONWARNINGS=error::DeprecationWarning,error::PendingDeprecationWarning,error::FutureWarning \
		$(NEWEST)/bin/python $(UNIT)

lab: $(VENV)/.has-notebooks
	$(BIN)/jupyter lab --allow-root notebooks

# Any warning, such as that of a broken link, fails the build.
site: $(VENV)/.has-site
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --conf-dir docs/site . build/site
	cp build/site/README.html build/site/index.html

test-site: site
	$(BIN)/python docs/site/check.py build/site

bench: $(VENV)/.has-dev
	$(BIN)/python benchmarks/speed.py default

$(BIN)/python $(LOWEST)/bin/python $(NEWEST)/bin/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("lfrac needs Python 3.11 or later: try make PYTHON=python3.12")'
	$(PYTHON) -m venv $(@:/bin/python=)

$(VENV)/.has-runtime: pyproject.toml | $(BIN)/python
	$(BIN)/python $(PIP) --no-compile --editable .
	@touch $@

$(VENV)/.has-dev $(VENV)/.has-notebooks $(VENV)/.has-site: $(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python $(PIP) --editable '.[$*]'
	@touch $@ $(VENV)/.has-runtime

$(LOWEST)/.has-lowest: pyproject.toml .ci/lowest.py | $(LOWEST)/bin/python
	$(LOWEST)/bin/python .ci/lowest.py > $(LOWEST)/lowest.txt
	$(LOWEST)/bin/python $(PIP) --constraint $(LOWEST)/lowest.txt --editable '.[dev]'
	@touch $@

$(NEWEST)/.has-newest: pyproject.toml | $(NEWEST)/bin/python
	$(NEWEST)/bin/python $(PIP) --upgrade --upgrade-strategy eager --editable '.[dev]'
	@touch $@
