PYTHON ?= python3
BIN := .venv/bin
UV := $(BIN)/uv
export PREFIXWATCH_TOOLS ?= $(CURDIR)/.tools

.PHONY: demo test lint generated

demo: .venv/demo-installed
	@$(BIN)/prefixwatch demo $(ARGS)

test: .venv/dev-installed
	$(BIN)/pytest -n 2 $(ARGS)

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Rewrites the committed default rules and dashboards.
generated: .venv/dev-installed
	rm -rf build/generated
	$(BIN)/prefixwatch generate --out build/generated
	cp build/generated/rules.yml build/generated/alertmanager.yml alerts/generated/
	rm -f dashboards/generated/*.json
	cp build/generated/dashboards/*.json dashboards/generated/

$(UV):
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/demo-installed: pyproject.toml | $(UV)
	$(UV) pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[demo]'
	@touch $@

.venv/dev-installed: pyproject.toml | $(UV)
	$(UV) pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[demo]' --group dev
	@touch $@
