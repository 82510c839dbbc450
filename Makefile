# Every target sets up what it needs, so each works on a fresh clone.
# ARGS goes to the command: make demo ARGS=--compare, make test ARGS="-k lease".

BIN := .venv/bin
PYTEST_PARALLEL ?= -n 3 --dist loadfile
export PATH := $(CURDIR)/$(BIN):$(PATH):$(CURDIR)/.tools/bin
# With it, each of the tests' many processes would compile every library again.
unexport PYTHONDONTWRITEBYTECODE

.DEFAULT_GOAL := help
.PHONY: help demo test lint chaos bench constraints browser servers
.NOTPARALLEL:

help:
	@echo "make demo         run a batch of jobs against the demo site"
	@echo "make test         run the tests, on real browsers and servers"
	@echo "make lint         check style, types and imports"
	@echo "make chaos        run generations while killing workers, browsers and connections"
	@echo "make bench        run the benchmarks"
	@echo "make constraints  pin the dependencies again after changing pyproject.toml"

demo: .venv/.has-demo browser
	$(BIN)/leasewright demo $(ARGS)

test: .venv/.has-test browser servers
	$(BIN)/pytest $(PYTEST_PARALLEL) $(ARGS)

lint: .venv/.has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

chaos: .venv/.has-test browser servers
	$(BIN)/python -m tests.chaos $(ARGS)

bench: .venv/.has-bench browser servers
	$(BIN)/python -m benchmarks $(ARGS)

constraints: .venv/.has-demo
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --universal --python-version 3.11 \
		--group lint --group test --group bench --no-header --no-annotate -o constraints.txt

browser:
	@scripts/install-browser.sh

servers:
	@scripts/install-servers.sh

.venv/.has-%: pyproject.toml constraints.txt
	@scripts/install-python.sh $*
	@touch $@
