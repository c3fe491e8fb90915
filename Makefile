PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
SCENE_READY := .venv-scene/ready
SCENE_TESTS := Testing/slicer/scene

.PHONY: demo lint test test-scene

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

$(SCENE_READY): pyproject.toml
	$(PYTHON) -m venv .venv-scene
	.venv-scene/bin/python -m pip install --quiet --editable ".[scene]"
	touch $@

demo: $(READY)
	$(BIN)/spssm demo --out out/demo

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test-scene: $(SCENE_READY)
	.venv-scene/bin/pytest $(SCENE_TESTS)

test: lint test-scene
	$(BIN)/pytest --ignore $(SCENE_TESTS)
