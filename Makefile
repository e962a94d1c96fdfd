# Every target needs only Python 3.11 or later, and makes its own virtual environment.
PYTHON ?= python3
BIN = .venv/bin
PYTEST = OPENBLAS_NUM_THREADS=1 $(1)/bin/python -m pytest -q -n auto --dist worksteal

# $(call environment,directory,what to install)
define environment
	$(PYTHON) -m venv $(1)
	$(1)/bin/python -m pip install -q "pip>=25.1"
	$(1)/bin/python -m pip install -q $(2)
	touch $@
endef

.PHONY: demo test test-slow test-oldest test-native lint wheel docs generated gallery bench

demo: .venv/.demo
	$(BIN)/python examples/demo.py

test: .venv/.test
	$(call PYTEST,.venv) -m "not slow"

test-slow: .venv/.test
	$(call PYTEST,.venv) -m slow

test-oldest: .venv-oldest/.test
	PROBGRAPH_BACKEND=numpy $(call PYTEST,.venv-oldest)

# The tests of fits and of loops, with machine code however small the work.
test-native: .venv/.test
	PROBGRAPH_BACKEND=native $(call PYTEST,.venv) \
		$(addprefix tests/,control edges effects fitting inference objectives regression scale)

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p probgraph
	$(BIN)/mypy tests/typed_script.py
	$(BIN)/lint-imports

wheel:
	PYTHON=$(PYTHON) bash .ci/check-install

docs: .venv/.docs
	$(BIN)/mkdocs build --strict --quiet

generated: .venv/.test
	$(BIN)/python docs/families.py
	$(BIN)/python -m tests.test_public_surface > tests/public_surface.txt

gallery: .venv/.test
	for example in $(filter-out examples/common.py,$(wildcard examples/*.py)); do \
		$(BIN)/python $$example || exit; \
	done
	sed -n '/^```python/,/^```/{//!p;}' README.md | $(BIN)/python - && mv fans.png output/
	for picture in docs/images/*.png; do cp output/$$(basename $$picture) $$picture; done

bench: .venv-bench/.bench
	.venv-bench/bin/python benchmarks/speed.py

.venv/.demo: pyproject.toml
	$(call environment,.venv,-e ".[plot]")

.venv/.test: pyproject.toml
	$(call environment,.venv,-e ".[all]" --group test)

.venv/.lint: pyproject.toml
	$(call environment,.venv,-e ".[all]" --group lint)

.venv/.docs: pyproject.toml
	$(call environment,.venv,-e . --group docs)

.venv-oldest/.test: pyproject.toml
	$(call environment,.venv-oldest,-e ".[all]" --group test --group oldest)

.venv-bench/.bench: pyproject.toml
	$(call environment,.venv-bench,-e ".[native]" --group bench)
