# `make demo` and `make test` set up all that they need. A second run redoes only what changed.

VENV ?= .venv
BUILD ?= build
JOBS ?= $(shell nproc)
PYTHON := $(VENV)/bin/python

BUILD_PACKAGES := g++ cmake ninja-build python3-dev python3-venv libfmt-dev nlohmann-json3-dev \
  libxxhash-dev libhwy-dev libdnnl-dev libcli11-dev libminizip-dev zlib1g-dev libgtest-dev \
  libprotobuf-dev protobuf-compiler libstb-dev
# The newer clang-tidy is much faster, where there is one.
LLVM = $(shell apt-cache show clang-tidy-22 >/dev/null 2>&1 && echo -22)
SANITIZER_PACKAGES = clang$(LLVM) libclang-rt$(LLVM)-dev libomp-dev
TEST_PACKAGES = chromium dataset-fashion-mnist git $(SANITIZER_PACKAGES)
LINT_PACKAGES = clang-format clang-tidy$(LLVM)
CXX_FILES = $(shell find include src python/binding tests/cpp tests/fuzz examples \
  -name '*.h' -o -name '*.cpp' -o -name '*.cuh')

.PHONY: demo test test-thorough test-opinfo test-torch-versions test-models draw-models lint format bench-gpu bench-costs bench-cpu bench-int8 bench-shapes bench-exported build packages clean

demo: TARGETS = _native
demo: build
	$(PYTHON) examples/classify.py $${IMAGE:+"$$IMAGE"}

test: MARKS = not thorough
test test-thorough: build
	@scripts/install-packages $(TEST_PACKAGES)
	OMP_WAIT_POLICY=passive $(BUILD)/bin/tensorkiln_tests --gtest_brief=1
	TENSORKILN_BUILD="$(abspath $(BUILD))" OMP_WAIT_POLICY=passive $(PYTHON) -m pytest -q \
	  -n $(JOBS) --dist worksteal -m "$(MARKS)"
	$(MAKE) --no-print-directory -j 2 --output-sync test-ray test-release RAY_MARKS="$(MARKS)"
	$(MAKE) --no-print-directory test-address

# In one process, since they share a cluster of two nodes.
.PHONY: test-ray bench-refit bench-startup
test-ray: TARGETS = _native
test-ray: build
	OMP_WAIT_POLICY=passive $(PYTHON) -m pytest -q --disable-warnings -m "$(RAY_MARKS)" \
	  tests/python/cluster_*.py $(ARGS)

bench-refit bench-startup: TARGETS = _native
bench-refit bench-startup: bench-%: build
	$(PYTHON) benchmarks/$*.py $(ARGS)

# The wheel comes from the build that is there. cmake/wheel.cmake says why OpenMP is left alone.
.PHONY: dist test-release test-install
dist: build
	rm -rf dist $(BUILD)/dist
	flock $(BUILD)/.lock $(PYTHON) -m build --quiet --sdist --wheel --no-isolation \
	  --skip-dependency-check -C build-dir="$(abspath $(BUILD))" --outdir $(BUILD)/dist
	PATH="$(abspath $(VENV))/bin:$$PATH" auditwheel repair --exclude libgomp.so.1 \
	  --wheel-dir dist $(BUILD)/dist/*.whl
	mv $(BUILD)/dist/*.tar.gz dist

# A process of their own, since the manual's snippets register converters.
test-release: MARKS = not thorough
test-install: MARKS = thorough
test-release test-install: dist
	@scripts/install-packages $(TEST_PACKAGES)
	TENSORKILN_BUILD="$(abspath $(BUILD))" OMP_WAIT_POLICY=passive $(PYTHON) -m pytest -q \
	  -m "$(MARKS)" tests/release $(ARGS)

test-opinfo: TARGETS = _native
test-opinfo: build
	$(PYTHON) tests/python/opinfo.py --jobs $(JOBS) $(ARGS)

# The native tests find CUDA's libraries in the Python environment too.
CUDA_WHEELS = $(subst $() ,:,$(abspath $(wildcard $(VENV)/lib/*/site-packages/nvidia/*/lib)))
.PHONY: test-parity test-sanitizer
test-parity: TARGETS = _native tensorkiln_tests
test-parity: build
	seq 0 $$(($(JOBS) - 1)) | LD_LIBRARY_PATH="$(CUDA_WHEELS)$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH}" \
	  OMP_WAIT_POLICY=passive xargs -P $(JOBS) -I{} env GTEST_TOTAL_SHARDS=$(JOBS) GTEST_SHARD_INDEX={} \
	  $(BUILD)/bin/tensorkiln_tests --gtest_brief=1 --gtest_filter='*RandomGraphs*'
	OMP_WAIT_POLICY=passive $(PYTHON) -m pytest -q -n $(JOBS) --dist worksteal -m parity $(ARGS)

# Without PyTorch's cache each tensor is an allocation of its own, whose ends can be checked.
TOOL ?= memcheck
test-sanitizer: TARGETS = _native
test-sanitizer: build
	PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool $(TOOL) --error-exitcode 1 \
	  --report-api-errors no --target-processes all $(PYTHON) -m pytest -q -n $(JOBS) \
	  -m "sanitizer and gpu and not thorough" tests/python/test_operators.py \
	  tests/python/test_cuda_kernels.py $(ARGS)

# NVIDIA's bindings come without TensorRT, and only serve to check the adapter's calls.
TENSORRT_BINDINGS := tensorrt-bindings@8.6.1 tensorrt-cu12-bindings@10.0.1 \
  tensorrt-cu13-bindings@10.16.1.11 tensorrt-cu13-bindings@11.4.0.106
.PHONY: test-tensorrt
test-tensorrt: build $(TENSORRT_BINDINGS:%=$(BUILD)/tensorrt/%)
	for each in $(TENSORRT_BINDINGS); do \
	  $(PYTHON) scripts/check_tensorrt_bindings.py $(BUILD)/tensorrt/$$each || exit 1; done
	TENSORKILN_BUILD="$(abspath $(BUILD))" $(PYTHON) -m pytest -q -n $(JOBS) --dist worksteal \
	  tests/python/*_tensorrt*.py $(ARGS)

$(BUILD)/tensorrt/%: | $(VENV)/installed
	$(PYTHON) -m pip install --quiet --no-deps --target $@ $(subst @,==,$*)

.PHONY: test-export
test-export: TARGETS = _native
test-export: build
	$(PYTHON) -m pytest -q -n $(JOBS) tests/python/sweep_onnx_export.py $(ARGS)

.PHONY: test-verify
test-verify: TARGETS = _native
test-verify: build
	$(PYTHON) -m pytest -q -n $(JOBS) tests/python/sweep_verify.py $(ARGS)

.PHONY: test-onnx
test-onnx: TARGETS = _native
test-onnx: build
	$(PYTHON) -m pytest -q -n $(JOBS) tests/python/sweep_onnx.py $(ARGS)
	$(PYTHON) tests/python/onnx_suite.py --backend nvrtc

test-torch-versions: TARGETS = _native
test-torch-versions: build
	$(PYTHON) scripts/torch_versions.py --jobs $(JOBS) --environments $(BUILD)/torch-versions $(ARGS)

# BACKENDS are those of tests/python/backends.py. With TRAINED=no, nothing is downloaded.
BACKENDS ?= cpu
TRAINED ?= yes
test-models draw-models: TARGETS = _native
test-models: build
ifeq ($(TRAINED),yes)
	@scripts/install-packages pocketsphinx-testdata
endif
	$(PYTHON) -m pytest -q -n $(JOBS) -k "$(subst $() , or ,$(strip $(BACKENDS)))" $(ARGS) \
	  tests/python/sweep_models.py $(if $(filter yes,$(TRAINED)),tests/python/sweep_trained_*.py)

draw-models: build
	$(PYTHON) tests/python/draw_models.py --backends $(BACKENDS) --jobs $(JOBS) $(ARGS)

# MXNet needs an old NumPy, and so an environment of its own.
MXNET := $(BUILD)/mxnet
.PHONY: test-mxnet record-mxnet
test-mxnet: TARGETS = _native
test-mxnet: build $(MXNET)/installed
	PYTHONPATH=python $(MXNET)/bin/python -m pytest -q --disable-warnings tests/mxnet $(ARGS)

# All of Fashion-MNIST's test images, from PyTorch and from MXNet's files.
FASHION := $(BUILD)/fashion-mnist
.PHONY: demo-evaluate
demo-evaluate: build $(MXNET)/installed
	@scripts/install-packages dataset-fashion-mnist
	$(PYTHON) examples/evaluate_fashion_mnist.py --arrays $(FASHION)
	$(MXNET)/bin/python examples/train_fashion_mnist_mxnet.py $(FASHION)
	$(MXNET)/bin/python python/tensorkiln/record_mxnet.py $(FASHION)/fashion-symbol.json \
	  $(FASHION)/fashion-0000.params $(FASHION)/test.npz --batch 500 -o $(FASHION)/mxnet.npz
	$(BUILD)/bin/tensorkiln evaluate $(FASHION)/fashion-symbol.json $(FASHION)/test.npz \
	  --shape 256,1,28,28 --reference $(FASHION)/mxnet.npz

record-mxnet: $(MXNET)/installed
	$(MXNET)/bin/python tests/mxnet/record.py

$(MXNET)/installed: tests/mxnet/requirements.txt
	test -x $(MXNET)/bin/python || python3 -m venv $(MXNET)
	$(MXNET)/bin/python -m pip install --quiet -r $<
	$(MXNET)/bin/python -m pip install --quiet --no-deps gluoncv==0.10.5.post0
	touch $@

.PHONY: operator-table
operator-table: TARGETS = _native
operator-table: build
	$(PYTHON) scripts/operator_table.py
	$(PYTHON) scripts/tensorrt_table.py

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

# Without its dependencies OpenVINO sends no usage statistics.
bench-cpu: $(VENV)/openvino
$(VENV)/openvino: $(VENV)/installed
	$(PYTHON) -m pip install --quiet --no-deps 'openvino==2026.*'
	touch $@

bench-gpu bench-costs bench-cpu bench-int8 bench-shapes bench-exported: TARGETS = _native
bench-gpu bench-costs bench-cpu bench-int8 bench-shapes bench-exported: bench-%: build
	$(PYTHON) benchmarks/$*.py $(ARGS)

# What docs/safety.md measures. The large tensors need 22 GB, and on a GPU 30 GB.
.PHONY: bench-load bench-scale bench-interrupts test-large-tensors
bench-load bench-scale bench-interrupts test-large-tensors: TARGETS = _native
bench-load bench-scale bench-interrupts: bench-%: build
	$(PYTHON) benchmarks/$*.py $(ARGS)

test-large-tensors: build
	$(PYTHON) -m pytest -q tests/python/sweep_large_tensors.py $(ARGS)

# Builds the targets $(2) in $(BUILD)/$(1), under the sanitizers that cmake/sanitizers.cmake calls $(1).
define build_sanitized
	@scripts/install-packages $(SANITIZER_PACKAGES)
	test -f $(BUILD)/$(1)/build.ninja || CXX=clang++$(LLVM) cmake -S . -B $(BUILD)/$(1) -G Ninja \
	  -DTENSORKILN_SANITIZE=$(1) -DPython_EXECUTABLE="$(abspath $(PYTHON))" $(3)
	cmake --build $(BUILD)/$(1) -j $(JOBS) --target $(2)
endef

.PHONY: test-address test-threads fuzz fuzzer
# Sanitized code is slow, so the seeded tests try one in so many of their seeds.
ONE_IN ?= 5
test-address: $(VENV)/installed
	$(call build_sanitized,address,tensorkiln_tests tensorkiln_fuzz,-DTENSORKILN_TESTS=ON)
	seq 0 $$(($(JOBS) - 1)) | KMP_BLOCKTIME=0 TENSORKILN_TEST_ONE_IN=$(ONE_IN) xargs -P $(JOBS) -I{} \
	  env GTEST_TOTAL_SHARDS=$(JOBS) GTEST_SHARD_INDEX={} $(BUILD)/address/bin/tensorkiln_tests --gtest_brief=1
	for reader in $(READERS); do \
	  $(BUILD)/address/bin/tensorkiln_fuzz --reader=$$reader tests/fuzz/corpus/$$reader/* \
	    2>$(BUILD)/replay.log || { tail -n 60 $(BUILD)/replay.log; exit 1; }; done

# LLVM's OpenMP tells ThreadSanitizer how its threads wait for each other.
CALLS ?= 4000
test-threads: $(VENV)/installed
	$(call build_sanitized,thread,tensorkiln_threads)
	TSAN_OPTIONS=ignore_noninstrumented_modules=1:halt_on_error=1 TENSORKILN_TEST_CALLS=$(CALLS) \
	  KMP_BLOCKTIME=1 $(BUILD)/thread/bin/tensorkiln_threads --gtest_filter='Threads.*'

# An input that it finds at fault is left in $(BUILD)/fuzz. Once mended, add it to tests/fuzz/corpus.
READERS ?= arrays engine mxnet onnx params shapes
FUZZ_SECONDS ?= 900
fuzz: TARGETS = _native
fuzz: $(READERS:%=fuzz-%)
fuzz-%: build fuzzer
	$(PYTHON) tests/fuzz/seeds.py $(BUILD)/fuzz/corpus $*
	$(BUILD)/fuzz/bin/tensorkiln_fuzz --reader=$* -max_total_time=$(FUZZ_SECONDS) -max_len=8000 \
	  -rss_limit_mb=4096 -print_final_stats=1 -artifact_prefix=$(BUILD)/fuzz/$*- \
	  $(BUILD)/fuzz/corpus/$* tests/fuzz/corpus/$*

fuzzer: $(VENV)/installed
	$(call build_sanitized,fuzz,tensorkiln_fuzz)

# The lock lets several commands share the build folder.
build: $(BUILD)/build.ninja
	@flock $(BUILD)/.lock cmake --build $(BUILD) -j $(JOBS) -- $(TARGETS)

$(BUILD)/build.ninja: $(VENV)/installed
	cmake -S . -B $(BUILD) -G Ninja -DTENSORKILN_PYTHON=ON -DTENSORKILN_TESTS=ON \
	  -DPython_EXECUTABLE="$(abspath $(PYTHON))"

# The .pth file makes the package importable from its source folder.
$(VENV)/installed: requirements-dev.txt | packages
	test -x $(PYTHON) || python3 -m venv $(VENV)
	$(PYTHON) -m pip install --quiet --no-compile -r requirements-dev.txt
	echo "$(CURDIR)/python" > \
	  "$$($(PYTHON) -c 'import site; print(site.getsitepackages()[0])')/tensorkiln-source.pth"
	printf '#!/bin/sh\nexec "%s" -m tensorkiln "$$@"\n' "$(abspath $(PYTHON))" > $(VENV)/bin/tensorkiln
	chmod +x $(VENV)/bin/tensorkiln
	touch $@

packages:
	@scripts/install-packages $(BUILD_PACKAGES)

.PHONY: check-packages
check-packages:
	@scripts/install-packages $(TEST_PACKAGES) $(LINT_PACKAGES)

clean:
	rm -rf $(BUILD) dist python/tensorkiln/_native.*.so python/tensorkiln/bin
