PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint protos models results

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[server,adopt,dev]'
	touch $@

demo: install
	$(BIN)/iqduel demo --report build/demo --overwrite

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

protos: install
	$(BIN)/python protos/generate.py clients

# Retrains the bundled models and their guards. An interrupted run resumes.
# SHARE=0.002 tries every stage briefly, and writes to build/models instead of the package.
models: install
	$(BIN)/python -m iqduel_services.commands.rebuild $(if $(SHARE),--share $(SHARE))

# Rewrites the tables of docs/results.md. RML2016=FILE uses that data set, and prints instead.
results: install
	$(BIN)/python benchmarks/papers.py $(if $(RML2016),--data "$(RML2016)",--update docs/results.md)
