PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test lint

demo: .venv/product .venv/kernels
	$(BIN)/dagger train
	$(BIN)/dagger eval runs/drive-dagger-0 --env-kwargs track=test

test: .venv/tools .venv/kernels
	$(BIN)/pytest -q

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/product: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

.venv/tools: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[dev]'
	@touch $@

# Numba's cache does not notice a change to a kernel that another file calls.
.venv/kernels: $(wildcard envs/dagger_envs/*.py experts/dagger_experts/*.py) | $(BIN)/pip
	@find envs experts -name '*.nb[ic]' -delete
	@touch $@
