PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: install demo quick test lint

install: .venv/installed

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[pretrained,onnx,dev]"
	touch $@

demo: install
	$(BIN)/python train.py

quick: install
	$(BIN)/python -m pytest --numprocesses=2 --dist=worksteal --quiet -m "not slow"

test: install
	$(BIN)/python -m pytest --numprocesses=2 --dist=worksteal --quiet

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
