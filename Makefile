# onnxruntime has no build for Python 3.15 yet.
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: setup demo test docs lint wheel-check floors learn2learn benchmark benchmark-commands gpu

setup: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/gvae train --image-size 32 --steps 3000
	$(BIN)/gvae traverse ckpt.safetensors --out runs/demo.gif

# The tests' networks are too small to share among threads, so each core gets a process.
PYTEST = -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

# The hub's client overflows on a timeout of more than 24 days, which some environments set.
test: setup
	HF_HUB_ETAG_TIMEOUT=600 OMP_NUM_THREADS=1 $(BIN)/python $(PYTEST)

# The oldest release of every dependency, under the tests that need no data set and no download.
FLOORS ?= $(VENV)/floors

floors:
	test -x $(FLOORS)/bin/python || $(PYTHON) -m venv $(FLOORS)
	$(FLOORS)/bin/python .ci/floors.py > $(FLOORS)/floors.txt
	$(FLOORS)/bin/python -m pip install --quiet --constraint $(FLOORS)/floors.txt --editable '.[dev]'
	GVAE_DATA= GVAE_TEST_DOWNLOADS= OMP_NUM_THREADS=1 $(FLOORS)/bin/python $(PYTEST)

docs: setup
	$(BIN)/python docs/reference.py

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel-check: setup
	bash .ci/wheel-check $(abspath $(BIN))/python

# learn2learn's source archive ships C files too old for today's Python, so they are made afresh. Its pinned
# requirements are left out: gym is the only one that importing it needs beyond what gvae has.
learn2learn: $(VENV)/.learn2learn

$(VENV)/.learn2learn: | setup
	$(BIN)/python -m pip install --quiet cython setuptools wheel gym
	set -e; work=$$(mktemp -d); trap 'rm -rf $$work' EXIT; \
	$(BIN)/python -m pip download --quiet --no-deps --no-build-isolation --no-binary learn2learn \
		--dest $$work learn2learn==0.2.0; \
	tar -xzf $$work/learn2learn-*.tar.gz -C $$work --strip-components 1; \
	$(BIN)/cython -3 --force $$work/learn2learn/data/*.pyx; \
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --no-cache-dir $$work
	touch $@

# pythae gets an environment of its own, which borrows this one's torch so that both sides run the same build.
PYTHAE = $(VENV)/pythae
PACKAGES = -c 'import sysconfig; print(sysconfig.get_path("purelib"))'

$(PYTHAE)/.installed: | setup
	$(BIN)/python -m venv $(PYTHAE)
	$(BIN)/python $(PACKAGES) > "$$($(PYTHAE)/bin/python $(PACKAGES))/torch.pth"
	$(PYTHAE)/bin/python -m pip install --quiet pythae==0.1.2
	touch $@

benchmark: $(PYTHAE)/.installed
	$(BIN)/python benchmarks/run.py --pythae $(PYTHAE)/bin/python

benchmark-commands: setup
	$(BIN)/python benchmarks/commands.py

gpu: setup
	$(BIN)/python -c 'import sys, torch; sys.exit(0 if torch.cuda.is_available() else "torch finds no CUDA device")'
	$(BIN)/pytest tests/test_cuda.py
	$(MAKE) benchmark
