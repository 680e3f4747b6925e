# `make demo` and `make test` are all the set-up there is: each builds .venv when it is missing or stale.
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable
INSTALLED := .venv/installed
# Each worker has one core, and BLAS's threads would spin against the other's. The docs' examples and the tests
# share compiled code. Its folder has no size limit, since JAX would then read every entry's age at each write.
# Where malloc keeps some memory at hand, large temporary arrays cause fewer page faults.
WORKERS := OPENBLAS_NUM_THREADS=1 MALLOC_TOP_PAD_=67108864 PYTHONDONTWRITEBYTECODE= \
	JAX_DISABLE_MOST_OPTIMIZATIONS=1 JAX_TRACEBACK_IN_LOCATIONS_LIMIT=0 \
	JAX_COMPILATION_CACHE_DIR=$(CURDIR)/.jax_cache JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0.05

.PHONY: demo test lint docs benchmark constraints

demo: .venv/installed-bare
	$(BIN)/bayes-damdp run experiments/demo.yaml --out out/demo

test: $(INSTALLED)
	$(MAKE) --jobs 2 lint docs
	$(WORKERS) $(BIN)/pytest -q -n 2 --dist worksteal

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

docs: $(INSTALLED)
	@# The build runs every example. `make docs EXAMPLES=quickstart` runs one page's.
	$(WORKERS) $(BIN)/mkdocs build

benchmark: $(INSTALLED)
	$(BIN)/python -m experiments.benchmarks.learning

# Pins whatever .venv holds; upgrade packages there first.
constraints:
	$(BIN)/pip list --format=freeze --exclude bayes-damdp --exclude pip > constraints.txt

$(BIN)/python:
	@for python in $(PYTHON) python3.12 python3.13 python3.14 python3 python; do \
		if $$python -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null; then \
			exec $$python -m venv .venv; \
		fi; \
	done; \
	echo "bayes-damdp needs Python 3.12 or later. Install it (python.org, or 'pyenv install 3.12')," >&2; \
	echo "or name one: make demo PYTHON=/path/to/python" >&2; \
	exit 1

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) '.[dev]'
	touch $@ $@-bare

.venv/installed-bare: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) .
	touch $@
