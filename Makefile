# `make demo` and `make test` set up all that they need. A second run redoes only what changed.

VENV ?= .venv
BUILD ?= build
JOBS ?= $(shell nproc)
PYTHON := $(VENV)/bin/python

BUILD_PACKAGES := g++ cmake ninja-build python3-dev python3-venv libfmt-dev nlohmann-json3-dev \
  libxxhash-dev libhwy-dev libdnnl-dev libcli11-dev libminizip-dev zlib1g-dev libgtest-dev
LINT_PACKAGES := clang-format clang-tidy
CXX_FILES = $(shell find include src python/binding tests/cpp examples \
  -name '*.h' -o -name '*.cpp' -o -name '*.cuh')

.PHONY: demo test test-opinfo lint format bench-gpu bench-cpu build packages clean

demo: TARGETS = _native
demo: build
	$(PYTHON) examples/classify.py $${IMAGE:+"$$IMAGE"}

test: build
	OMP_WAIT_POLICY=passive $(BUILD)/bin/tensorkiln_tests --gtest_brief=1
	TENSORKILN_BUILD="$(abspath $(BUILD))" $(PYTHON) -m pytest -q

test-opinfo: TARGETS = _native
test-opinfo: build
	$(PYTHON) tests/python/opinfo.py --jobs $(JOBS) $(ARGS)

lint: build
	@scripts/install-packages $(LINT_PACKAGES)
	@clang-format --dry-run --Werror $(CXX_FILES)
	$(PYTHON) scripts/tidy.py $(BUILD)
	$(PYTHON) -m ruff check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m mypy

format: $(VENV)/installed
	@scripts/install-packages $(LINT_PACKAGES)
	@clang-format -i $(CXX_FILES)
	$(PYTHON) -m ruff format

bench-gpu bench-cpu: TARGETS = _native
bench-gpu bench-cpu: bench-%: build
	$(PYTHON) benchmarks/$*.py

# The lock lets several commands share the build folder.
build: $(BUILD)/build.ninja
	@flock $(BUILD)/.lock cmake --build $(BUILD) -j $(JOBS) -- $(TARGETS)

$(BUILD)/build.ninja: $(VENV)/installed
	cmake -S . -B $(BUILD) -G Ninja -DTENSORKILN_PYTHON=ON -DTENSORKILN_TESTS=ON \
	  -DPython_EXECUTABLE="$(abspath $(PYTHON))"

# The .pth file makes the package importable from its source folder.
$(VENV)/installed: requirements-dev.txt | packages
	test -x $(PYTHON) || python3 -m venv $(VENV)
	$(PYTHON) -m pip install --quiet -r requirements-dev.txt
	echo "$(CURDIR)/python" > \
	  "$$($(PYTHON) -c 'import site; print(site.getsitepackages()[0])')/tensorkiln-source.pth"
	touch $@

packages:
	@scripts/install-packages $(BUILD_PACKAGES)

clean:
	rm -rf $(BUILD) python/tensorkiln/_native.*.so
