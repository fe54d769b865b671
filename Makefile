# `make demo` and `make test` set up all that they need. A second run redoes only what changed.

VENV ?= .venv
BUILD ?= build
PYTHON := $(VENV)/bin/python
# One build at a time may use the build folder.
LOCKED := flock $(BUILD)/.lock

.PHONY: build

$(BUILD)/build.ninja:
	cmake -S . -B $(BUILD) -G Ninja -DTENSORKILN_PYTHON=ON -DTENSORKILN_TESTS=ON \
	  -DPython_EXECUTABLE=$(abspath $(PYTHON))

build: $(BUILD)/build.ninja
	$(LOCKED) cmake --build $(BUILD) -j 2 -- -k 0 $(T)
