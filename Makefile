PYTHON ?= python3
PYTHONS ?= python3.10 python3.11 python3.12 python3.13
BIN := .venv/bin

.PHONY: demo test lint docs benchmarks gpu matrix setup

demo: setup
	$(BIN)/monai-ext demo --out demo-output

test: setup
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses=auto --maxprocesses=8 --dist=loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: setup
	$(BIN)/sphinx-build -W --keep-going -q -b html docs build/docs
	@echo "Open build/docs/index.html"

benchmarks: setup
	$(BIN)/python -m benchmarks

# The benchmark goes first, since it names the card and refuses to run without one.
gpu: setup
	$(BIN)/python -m benchmarks.gpu
	$(BIN)/pytest -q --disable-warnings tests/cuda

# MONAI 1.4 needs NumPy 1, which Python 3.13 does not have.
matrix: setup
	status=0; for python in $(PYTHONS); do for monai in 1.4 1.5 1.6; do \
	  case "$$monai $$($$python --version)" in "1.4 Python 3.13"*) ;; *) .ci/versions $$python $$monai || status=1 ;; esac; \
	done; done; exit $$status

setup: .venv/installed

.venv/installed: requirements.txt setup.py
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14) and "The pinned tools need Python 3.11 to 3.13: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@
