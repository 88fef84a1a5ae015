PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# The demo never writes into a folder that is in use.
DEMO ?= freshline-demo$(if $(wildcard freshline-demo),-$(shell date +%Y%m%d-%H%M%S))
PEERS = bench/work/peers

.PHONY: demo test lint docs bench

demo: $(VENV)/.base
	$(BIN)/freshline demo $(DEMO)

test: $(VENV)/.dev $(VENV)/.tabcmd
	FRESHLINE_TEST_TABCMD=$(abspath $(VENV))/tabcmd/bin/tabcmd $(BIN)/python -m pytest -n 2 $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.dev
	for script in tools/*.py; do $(BIN)/python -m tools.$$(basename $$script .py) || exit 1; done

bench: $(VENV)/.dev $(PEERS)/.installed
	$(BIN)/python -m compileall -q src
	$(BIN)/python -m bench.loads $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e .
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[dev]"
	touch $@

# Tableau's own client checks the fake server. Its pins clash with ours.
$(VENV)/.tabcmd: | $(BIN)/python
	$(PYTHON) -m venv $(VENV)/tabcmd
	$(VENV)/tabcmd/bin/python -m pip install -q tabcmd==2.0.21
	touch $@

$(PEERS)/.installed: bench/requirements.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install -q -r bench/requirements.txt
	touch $@
