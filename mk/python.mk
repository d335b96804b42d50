# The Python package in a virtual environment of its own, trajkit, the fixtures that it makes, and its tests.

# The Python from which the environment is made. Once the environment exists, this no longer matters.
HOST_PYTHON ?= python3
PACKAGES_python := $(if $(filter python3,$(HOST_PYTHON)),python3 python3-venv)
PACKAGES_git := git
VENV := $(COMMON)/venv
PYTHON := $(VENV)/bin/python
TRAJKIT := $(BUILD)/bin/trajkit

# A sourced ROS 2 puts its own packages and pytest plug-ins on PYTHONPATH, where they would come before ours.
unexport PYTHONPATH

# Depend on $(PYTHON_ENV) for the package, and on $(call python_extra,NAME) for an extra of pyproject.toml.
PYTHON_ENV := $(VENV)/installed
python_extra = $(VENV)/installed-$(1)

# Parallel jobs take turns, since pip has no lock.
pip = flock $(VENV) $(PYTHON) -m pip --quiet --disable-pip-version-check

# $(call pip_install,WHAT,ARGUMENTS,CHECK) is a recipe line. CHECK is a command that succeeds if WHAT is there already.
ifeq ($(INSTALL_PACKAGES),no)
pip_install = { $(3); } >/dev/null 2>&1 \
    || { echo "INSTALL_PACKAGES=no: $(1) is missing or out of date. Run: $(PYTHON) -m pip install $(2)" >&2; exit 1; }
else
pip_install = echo "Installing with pip, under $(COMMON): $(1)" >&2 && $(pip) install $(PIP_FLAGS) $(2)
endif
is_installed = $(pip) --isolated install --no-index '$(1)'
bindings_are_current = test python/trajd/trajd_pb2.py -nt proto/trajd.proto

$(PYTHON_ENV): pyproject.toml python/hatch_build.py proto/trajd.proto VERSION | $(call packages,python)
	@scripts/make-venv $(VENV) $(HOST_PYTHON)
	@$(call pip_install,the Python package trajd,--editable .,$(call is_installed,trajd) && $(bindings_are_current))
	@touch $@

$(call python_extra,%): pyproject.toml | $(PYTHON_ENV)
	@$(BEFORE_EXTRA_$*)
	@$(call pip_install,trajd[$*],--editable '.[$*]',$(call is_installed,trajd[$*]))
	@touch $@

# PyTorch's CPU build is a small part of the size of the default one, which brings CUDA with it. It is tried first, with
# one short attempt. TORCH_INDEX names another index, or none if it is empty.
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
TORCH_REQUIREMENT = $(shell grep -o 'torch>=[0-9.]*' pyproject.toml)
ifeq ($(INSTALL_PACKAGES),yes)
BEFORE_EXTRA_torch = $(if $(TORCH_INDEX),echo "Installing with pip: PyTorch from $(TORCH_INDEX)" >&2; \
    $(pip) install --no-deps --retries 0 --timeout 15 --index-url $(TORCH_INDEX) '$(TORCH_REQUIREMENT)' 2>/dev/null \
    || echo "That index gave no PyTorch. Its default build follows and is a download of several GB." >&2)
endif

PROGRAMS += $(TRAJKIT)
$(TRAJKIT): $(PYTHON_ENV)
	@mkdir -p $(@D) && rm -f $@
	@echo "GEN  $@"
	@printf '%s\n' '#!/bin/sh' 'unset PYTHONPATH' 'exec "$(abspath $(VENV))/bin/trajkit" "$$@"' >$@ && chmod +x $@

# The programs in SUMO's wheel are linked with these, even those that open no window.
PACKAGES_sumo := libatomic1 libexpat1 libgl1 libx11-6 libxext6 libxrender1
SUMO := $(call python_extra,sumo) $(call packages,sumo)

# What trajkit convert, verify and train need. SUMO is for training the starter.
.PHONY: torch
torch: $(TRAJKIT) $(call python_extra,torch) $(SUMO)

# Every extra that the tests need.
.PHONY: python-extras
python-extras: $(call python_extra,test) $(call python_extra,torch) $(SUMO)

MODEL_STANDARD := $(COMMON)/fixtures/standard.safetensors
MODEL_ODD := $(COMMON)/fixtures/odd.safetensors
JUNCTION := $(COMMON)/fixtures/junction.rec

$(MODEL_STANDARD) $(MODEL_ODD): $(addprefix python/trajd/,kit/formula.py data/model_file.py) | $(TRAJKIT)
	@mkdir -p $(@D)
	@$(TRAJKIT) formula-weights $(basename $(@F)) -o $@

$(JUNCTION): $(addprefix python/trajd/data/,argoverse.py recording.py) | $(TRAJKIT)
	@mkdir -p $(@D)
	@$(TRAJKIT) import tests/fixtures/junction -o $@

.PHONY: fixtures
fixtures: $(MODEL_STANDARD) $(MODEL_ODD) $(JUNCTION)

PYTHON_SOURCES := python tests/e2e tests/ros2 $(wildcard examples/*.py)

.PHONY: lint-python format-python
LINTERS += lint-python
lint-python: $(call python_extra,lint) $(call python_extra,torch)
	@$(PYTHON) -m ruff check --quiet $(PYTHON_SOURCES)
	@$(PYTHON) -m ruff format --quiet --diff $(PYTHON_SOURCES)
	@$(PYTHON) -m mypy

format-python: $(call python_extra,lint)
	@$(PYTHON) -m ruff format $(PYTHON_SOURCES)

# ---- pytest. PYTEST_FLAGS narrows a run: make test-parity PYTEST_FLAGS='-k "odd and exact"' ----

# OpenMP gets one thread, because its idle threads spin and would starve the daemons.
pytest = OMP_NUM_THREADS=1 TRAJD_BUILD=$(BUILD) TRAJD_FIXTURES=$(COMMON)/fixtures $(PYTHON) -m pytest -q $(PYTEST_FLAGS)
E2E := $(BUILD)/bin/trajd $(BUILD)/lib/libtrajd-scene.so.1 $(MODEL_STANDARD) $(MODEL_ODD) $(JUNCTION) $(call python_extra,test)

# The metrics are checked against the benchmark's own package, which conftest.py finds in this folder. The tests use
# only pure Python modules of it, so they need few of its dependencies, and its wheel for 3.12 serves every Python.
AV2_PACKAGE := $(COMMON)/av2
AV2_ARGUMENTS := --no-deps --upgrade --target $(AV2_PACKAGE) --python-version 3.12 --only-binary :all: av2==0.3.6
$(AV2_PACKAGE)/installed: | $(PYTHON_ENV)
	@$(call pip_install,av2,$(AV2_ARGUMENTS),test -d $(@D)/av2)
	@touch $@

# A file that is marked for PyTorch cannot even be imported without it, so the marker is looked for here.
TORCH_TESTS = $(sort $(shell grep -rlE --include='test_*.py' '^pytestmark = .*pytest\.mark\.torch' tests))
# test-python runs every file that pytest finds, except these, which have targets of their own.
SEPARATE_TESTS = $(patsubst %,tests/e2e/test_%.py,parity scenes wheel) $(TORCH_TESTS)
PYTHON_TESTS_NEED := $(E2E) $(LIBTRAJD_SHARED) $(BUILD)/bin/trajctl $(TRAJKIT) $(AV2_PACKAGE)/installed

.PHONY: test-parity test-scenes test-python test-torch
OTHER_SUITES += test-parity test-scenes test-python test-torch

test-parity: $(E2E)
	@$(pytest) tests/e2e/test_parity.py

test-scenes: $(E2E)
	@$(pytest) -s tests/e2e/test_scenes.py

test-python check-python: $(PYTHON_TESTS_NEED)
	@$(pytest) $(CASES) $(addprefix --ignore=,$(SEPARATE_TESTS))

test-torch: $(E2E) $(BUILD)/bin/trajctl $(call python_extra,torch) $(SUMO)
	@$(pytest) $(TORCH_TESTS)
