#pragma once

// Where a process finds the code that an engine only names.

#include "ops/external.h"
#include "tensorkiln/options.h"

namespace tensorkiln {

/// A tensor on any device, and what keeps its memory alive.
struct Held {
  TensorView view;
  std::shared_ptr<const void> owner = {};
};

/// Takes dense, row-major tensors on the engine's device, and fills `outputs`. On CUDA it queues
/// its work on `stream`. Called from many threads.
using CustomKernel = std::function<void(const std::vector<TensorView>& inputs,
                                        const std::vector<TensorView>& outputs, void* stream)>;

/// The same, but it brings the memory of its results, which may have any strides.
using ForeignProgram = std::function<std::vector<Held>(const std::vector<Held>&, void* stream)>;

using KernelFactory = std::function<CustomKernel(const ops::Custom&, Device, const Options&)>;

/// By the kernel's name, with the target "cpu" or "cuda" as the condition. An entry is called once
/// for each node when an engine is built.
Registry<KernelFactory>& custom_kernels();

/// By the runtime's name.
Registry<std::function<ForeignProgram(const ops::Foreign&, Device)>>& foreign_runtimes();

/// These throw UnsupportedError, and say what is missing.
CustomKernel find_kernel(const ops::Custom& op, Device device, const Options& options);
ForeignProgram find_program(const ops::Foreign& op, Device device);

}  // namespace tensorkiln
