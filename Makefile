# Each target first installs what it needs into $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN = $(abspath $(VENV))/bin
NOTEBOOKS ?= $(wildcard notebooks/*.ipynb)

# Many small fits run faster side by side than on threaded BLAS.
ONE_THREAD = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1

.PHONY: demo test lint docs examples notebooks bench
.PRECIOUS: $(VENV)/.with-%

demo: $(VENV)/.base ## Run the README's example
	@$(BIN)/python docs/examples.py demo build/demo.png

test: $(VENV)/.with-test ## Run the tests
	$(ONE_THREAD) $(BIN)/pytest -q -n auto --maxprocesses 4

lint: $(VENV)/.with-lint ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.with-docs ## Check the manual's examples and build it in docs/_build
	$(ONE_THREAD) $(BIN)/python docs/examples.py check
	$(BIN)/sphinx-build -q -E -W --keep-going docs docs/_build

examples: $(VENV)/.base ## Rewrite the output and the figures of the manual's examples
	$(ONE_THREAD) $(BIN)/python docs/examples.py refresh

notebooks: $(VENV)/.with-docs ## Execute the notebooks in place
	env -u MPLBACKEND $(ONE_THREAD) $(BIN)/python -m nbconvert --to notebook --execute --inplace \
		--ExecutePreprocessor.record_timing=False --ExecutePreprocessor.timeout=600 $(NOTEBOOKS)

bench: $(VENV)/.with-bench ## Time the package beside DoubleML and EconML
	$(BIN)/python benchmarks/compare.py

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install -q -e .
	@touch $@

$(VENV)/.with-%: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install -q -e ".[$*]"
	@touch $@
