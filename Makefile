# Every target sets up what it needs in .venv. Python 3.11 or later and a C compiler must exist.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet
NATIVE := CMakeLists.txt $(shell find csrc src -type f \( -path 'csrc/*' -o -name '*.pyx' -o -name '*.pxd' \))
BENCH := $(BIN)/python -m pytest bench --benchmark-quiet --benchmark-storage=.benchmarks $(ARGS)
SLOWDOWN ?= 25%

.PHONY: sanitize emulate demo experiments test lint bench bench-save bench-check clean
.PRECIOUS: .venv/group-%

demo: .venv/built .venv/group-examples
	$(BIN)/python examples/digits.py

experiments: .venv/built .venv/group-examples
	$(BIN)/python examples/papers $(ARGS)

test: .venv/built .venv/group-test
	$(BIN)/python -m pytest -q $(ARGS)

lint: .venv/built .venv/group-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint src/dissim/_kernels/*.pyx src/dissim/_kernels/*.pxd
	$(BIN)/mypy

bench: .venv/built .venv/group-bench
	$(BENCH)

bench-save: .venv/built .venv/group-bench
	$(BENCH) --ours-only --benchmark-save=baseline

bench-check: .venv/built .venv/group-bench
	$(BENCH) --ours-only --benchmark-compare --benchmark-compare-fail=min:$(SLOWDOWN)

sanitize: .venv/plain
	tests/variant.sh address

emulate: .venv/built .venv/group-examples .venv/plain
	tests/variant.sh neon
	tests/variant.sh avx512
	tests/variant.sh no-avx

# The tests' needs without dissim, for builds that must not meet the editable one.
.venv/plain: .venv/created pyproject.toml
	$(PYTHON) -m venv --without-pip $@
	$(BIN)/python -m pip --python $@ install --quiet --group test --group build
	touch $@

clean:
	rm -rf .venv build dist

.venv/created:
	$(PYTHON) -m venv .venv
	$(PIP) 'pip>=25.1'
	touch $@

.venv/built: .venv/created pyproject.toml $(NATIVE)
	$(PIP) --editable .
	touch $@

.venv/group-%: .venv/created pyproject.toml
	$(PIP) --group $*
	touch $@
