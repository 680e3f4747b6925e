# `make demo` and `make test` are all the set-up there is: each builds .venv when it is missing or stale.
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test docs benchmark constraints

demo: $(INSTALLED)
	$(BIN)/bayes-damdp run diamond16 --out out/diamond16

test: docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/pytest -q -n 2 --dist loadfile

docs: $(INSTALLED)
	$(BIN)/mkdocs build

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
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
