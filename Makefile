# Every target sets up what it needs, so each works on a fresh clone.
# ARGS goes to the command: make demo ARGS=--compare, make test ARGS="-k lease".

BIN := .venv/bin
PYTHON ?= python3
# Each waits for a third of its time, so it takes four to keep two cores busy.
PYTEST_PARALLEL ?= -n 4 --dist loadfile
export PATH := $(CURDIR)/$(BIN):$(PATH):$(CURDIR)/.tools/bin
# With it, each of the tests' many processes would compile every library again.
unexport PYTHONDONTWRITEBYTECODE

.DEFAULT_GOAL := help
.PHONY: help demo test test-quick test-windows test-windows-short lint chaos simulate stories bench constraints browser servers wine
.NOTPARALLEL:

help:
	@echo "make demo         run a batch of jobs against the demo site"
	@echo "make test         run the tests, on real browsers and servers"
	@echo "make test-quick   run those that need no browser or server"
	@echo "make test-windows run tests on Windows Python, under Wine"
	@echo "make lint         check style, types and imports"
	@echo "make chaos        run generations while workers, browsers, storage and the site fail"
	@echo "make simulate     run workers on a virtual clock, under 100,000 seeded faults"
	@echo "make stories      play 200 seeded stories of what a user does to a batch"
	@echo "make bench        run the benchmarks"
	@echo "make constraints  pin the dependencies again after changing pyproject.toml"

demo: .venv/.has-demo browser
	$(BIN)/leasewright demo $(ARGS)

test-quick: .venv/.has-test
	$(BIN)/pytest -n 2 -m quick $(ARGS)

test: .venv/.has-test browser servers
	$(BIN)/pytest $(PYTEST_PARALLEL) $(ARGS)

test-windows: wine
	scripts/wine-python.sh -m pytest @tests/wine/full.txt $(ARGS)

test-windows-short: wine
	scripts/wine-python.sh -m pytest @tests/wine/short.txt $(ARGS)

lint: .venv/.has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --platform linux
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/mypy --platform darwin --cache-dir .mypy_cache/darwin
	$(BIN)/lint-imports

chaos: .venv/.has-test browser servers
	$(BIN)/python -m tests.chaos $(ARGS)

simulate: .venv/.has-test
	$(BIN)/python -m tests.simulation $(ARGS)

stories: .venv/.has-test servers
	$(BIN)/python -m tests.property $(ARGS)

bench: .venv/.has-bench browser servers
	$(BIN)/python -m benchmarks $(ARGS)

constraints: .venv/.has-demo
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --universal --python-version 3.11 \
		--group lint --group test --group bench --no-header --no-annotate -o constraints.txt

browser:
	@$(PYTHON) scripts/run.py browser

servers:
	@scripts/install-servers.sh

wine: .venv/.has-test browser servers
	@scripts/install-wine.sh

.venv/.has-%: pyproject.toml constraints.txt
	@$(PYTHON) scripts/run.py install $*
