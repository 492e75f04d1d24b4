BIN := .venv/bin
BIOME := npx --yes @biomejs/biome@2.6.12
PYTHON310 = python3.10
PYTHON311 = python3.11
PYTHON313 = python3.13

.PHONY: demo test lint format docs check-corruption check-install check-models check-napari

demo: .venv/base
	$(BIN)/cellweave demo --out cellweave-demo --overwrite

test: .venv/test
	$(BIN)/pytest

lint: .venv/test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIOME) ci --error-on-warnings

format: .venv/test
	$(BIN)/ruff format .
	$(BIOME) check --write

docs: .venv/base
	$(BIN)/typer cellweave.cli utils docs --name cellweave --title Commands --output docs/commands.md

# These take minutes or install many GB, so CI leaves them out.
check-corruption: .venv/test
	$(BIN)/python checks/corruption.py

check-install: .venv/test
	$(BIN)/pip install --quiet --disable-pip-version-check uv
	OLDEST_PYTHON=$(PYTHON311) NEWEST_PYTHON=$(PYTHON313) $(BIN)/pytest checks/test_install.py

check-models: .venv/test $(addprefix .environments/,cellpose3 cellpose4 instanseg stardist bioimageio mesmer)
	$(BIN)/pytest checks/test_adapters.py

check-napari: .environments/napari
	$</bin/npe2 validate --imports src/cellweave/napari/napari.yaml
	xvfb-run -a $</bin/pytest checks/test_napari.py

.environments/cellpose4: PACKAGES = -e '.[cellpose]'
.environments/bioimageio: PACKAGES = -e '.[bioimageio]'
.environments/instanseg: PACKAGES = -e '.[instanseg]' seaborn
.environments/napari: PACKAGES = -e '.[napari]' pytest pytest-qt
.environments/mesmer: PACKAGES = deepcell 'numpy<2'
.environments/mesmer: PYTHON = $(PYTHON310)

.environments/%: pyproject.toml
	$(or $(PYTHON),python3) -m venv $@
	$@/bin/pip install --quiet --disable-pip-version-check $(or $(PACKAGES),-e '.[$*]') || (rm -r $@; false)
	touch $@

$(BIN)/pip:
	python3 -m venv .venv

.venv/base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -e .
	touch $@

.venv/test: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -e '.[test]'
	touch $@ .venv/base
