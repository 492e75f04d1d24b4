BIN := .venv/bin
BIOME := npx --yes @biomejs/biome@2.6.13
UV := $(BIN)/uv
VERSION := $(shell cat .python-version)
PYTHON := python$(VERSION)
# For Cellpose 3 and Mesmer. Under pyenv, .python-version would hide it.
PYTHON310 := PYENV_VERSION=3.10 python3.10

.PHONY: demo test lint format docs pictures check-accuracy check-corruption check-install check-models check-napari check-firefox

demo: .venv/base
	$(BIN)/cellweave demo --out cellweave-demo --overwrite

test: .venv/test
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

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
	$(BIN)/python docs/scripts/commands.py > docs/commands.md

pictures: .venv/test .environments/napari
	scratch=$$(mktemp -d) && $(BIN)/python docs/scripts/pictures.py $$scratch && \
		xvfb-run -a -s '-screen 0 1400x900x24' .environments/napari/bin/python \
		docs/scripts/napari_picture.py $$scratch/demo && rm -r $$scratch
	$(BIN)/python training/gallery.py docs/images/families.jpg

check-accuracy: .venv/test
	$(BIN)/pytest -s checks/test_accuracy.py

# These take minutes or install many GB, so CI leaves them out.
check-corruption: .venv/test
	$(BIN)/python checks/corruption.py

check-install: .venv/test
	$(BIN)/pytest checks/test_install.py

check-models: .venv/test $(addprefix .environments/,cellpose3 cellpose4 instanseg stardist bioimageio mesmer)
	$(BIN)/pytest checks/test_adapters.py

check-napari: .venv/test .environments/napari
	.environments/napari/bin/npe2 validate --imports src/cellweave/napari/napari.yaml
	xvfb-run -a .environments/napari/bin/pytest checks/test_napari.py

check-firefox: .venv/test .environments/firefox
	.environments/firefox/bin/pytest checks/test_firefox.py

.environments/firefox: PACKAGES = -e '.[train]' pytest marionette-driver
.environments/cellpose3: PACKAGES = 'cellpose>=3.1.1.3,<4' packaging
.environments/cellpose4: PACKAGES = -e '.[cellpose]'
.environments/instanseg: PACKAGES = -e '.[instanseg]' seaborn
.environments/napari: PACKAGES = -e '.[napari]' pytest pytest-qt
.environments/mesmer: PACKAGES = deepcell 'numpy<2'
.environments/cellpose3 .environments/mesmer: OWN_PYTHON = $(PYTHON310)

# uv links the environments to one copy of PyTorch.
.environments/%: pyproject.toml
	$(or $(OWN_PYTHON),$(PYTHON)) -m venv --clear --without-pip $@
	$(UV) pip install --quiet --python $@ $(or $(PACKAGES),-e '.[$*]') || (rm -r $@; false)
	touch $@

# This also replaces a .venv that another Python made.
$(BIN)/python$(VERSION):
	@$(PYTHON) -c 'import sys; sys.exit(not sys.version.startswith("$(VERSION)."))' 2>/dev/null || { \
		echo "cellweave needs Python $(VERSION), since onnxruntime has no build for a newer one yet." \
		"Install it as python$(VERSION), or add PYTHON=/path/to/it to this command." >&2; exit 2; }
	$(PYTHON) -m venv --clear .venv || (rm -r .venv; false)

.venv/base: pyproject.toml | $(BIN)/python$(VERSION)
	$(BIN)/pip install --quiet --disable-pip-version-check -e .
	touch $@

.venv/test: pyproject.toml | $(BIN)/python$(VERSION)
	$(BIN)/pip install --quiet --disable-pip-version-check -e '.[test]'
	touch $@ .venv/base
