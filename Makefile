PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed

.PHONY: demo test lint docs benchmarks

demo: $(READY)
	$(BIN)/fitwell demo

# Each worker keeps to one thread, since the workers already fill the cores.
test: $(READY)
	OMP_NUM_THREADS=1 POLARS_MAX_THREADS=1 $(BIN)/pytest -q -n auto --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/pip install -q -c constraints.txt -e '.[docs]'
	$(BIN)/mkdocs build

benchmarks: $(READY)
	$(BIN)/pip install -q -c constraints.txt -e '.[benchmarks]'
	for script in $(filter-out benchmarks/race.py benchmarks/processes.py,$(wildcard benchmarks/*.py)); do $(BIN)/python $$script; done

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@
