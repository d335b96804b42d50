# `make wheel`: the Python package with the daemon, the Lanelet2 reader and their libraries inside (docs/install.md).

# ---- The parts in C, laid out as under a prefix. python/hatch_build.py makes these targets too. ----

NATIVE_PREFIX ?= $(WHEEL_WORK)/native
WHEEL_WORK := $(BUILD)/wheel

.PHONY: native-daemon native-lanelet2
native-daemon: $(BUILD)/bin/trajd $(SCENE_SHARED)
	@install -D -s -t '$(NATIVE_PREFIX)/bin' $<
	@install -D -s -t '$(NATIVE_PREFIX)/lib' $(SCENE_SHARED)
	@install -D -m 644 -t '$(NATIVE_PREFIX)/share/trajd' config/starter.safetensors

native-lanelet2: $(LANELET2_SHARED)
	@install -D -s -t '$(NATIVE_PREFIX)/lib' $<

# ---- The wheel. auditwheel copies the libraries in, and names the oldest glibc that it runs on. ----

WHEEL_FOLDER := $(BUILD)/dist

.PHONY: wheel
wheel: $(BUILD)/bin/trajd $(SCENE_SHARED) $(LANELET2_SHARED) $(call python_extra,wheel)
	@rm -rf $(WHEEL_WORK) $(WHEEL_FOLDER)
	@$(MAKE) native-daemon native-lanelet2
	@TRAJD_NATIVE=$(abspath $(NATIVE_PREFIX)) $(PYTHON) -m hatchling build --target wheel --directory $(WHEEL_WORK)/plain \
	    >$(WHEEL_WORK)/log 2>&1 || { cat $(WHEEL_WORK)/log >&2; exit 1; }
	@PATH="$(abspath $(VENV))/bin:$$PATH" $(PYTHON) -m auditwheel repair --zip-compression-level 0 \
	    --wheel-dir $(WHEEL_WORK)/repaired $(WHEEL_WORK)/plain/*.whl 2>$(WHEEL_WORK)/log \
	    || { cat $(WHEEL_WORK)/log >&2; exit 1; }
	@$(PYTHON) python/bundled_licences.py $(WHEEL_WORK)/repaired/*.whl $(WHEEL_FOLDER)
	@echo "Built $$(ls $(WHEEL_FOLDER)/*.whl)"

# ---- Tests ----

PACKAGES_clean-root := debootstrap

python-extras: $(call python_extra,wheel)

.PHONY: test-wheel test-wheel-clean
OTHER_SUITES += test-wheel
test-wheel: wheel $(E2E) | $(call packages,git)
	@$(pytest) -m 'not slow' tests/e2e/test_wheel.py

# Not part of `make test`: it builds the daemon again from a git URL, needs root, and downloads a Debian system.
test-wheel-clean: wheel $(E2E) | $(call packages,git) $(call packages,clean-root)
	@$(pytest) -m slow tests/e2e/test_wheel.py
	@tests/install/clean-root $(WHEEL_FOLDER)/*.whl $(PYTHON) $(COMMON)/clean-root
