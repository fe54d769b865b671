#include "targets/cuda/codegen/generated_kernel.h"

#include <cstring>

namespace tensorkiln::cuda {
namespace {

/// The node that the last launch added to the graph being captured.
CUgraphNode last_captured_node(CUstream stream) {
  CUstreamCaptureStatus status{};
  const CUgraphNode* nodes = nullptr;
  const CUgraphEdgeData* edges = nullptr;
  std::size_t count = 0;
  TK_DRIVER(cuStreamGetCaptureInfo_v3, stream, &status, nullptr, nullptr, &nodes, &edges, &count);
  TK_ASSERT(count == 1);
  return nodes[0];
}

class GeneratedKernel final : public Kernel {
 public:
  GeneratedKernel(const Launch& launch, Resources& resources)
      : launch_(launch),
        function_(resources.function(launch.source)),
        constants_(map(launch.pointers, [&](const Argument& a) { return resources.constant(a); })),
        overlaps_predecessor_(resources.gpu().machine().capability >= 90) {}

  void launch(Frame& frame) const override {
    const Grid& grid = launch_.grid;
    const std::int64_t blocks = grid.blocks.at(frame.bindings);
    if (blocks == 0) return;
    TK_REQUIRE(DeviceError, blocks <= INT32_MAX, "a tensor is too large for one kernel");
    PortUse use = arguments(frame);

    std::array<CUlaunchAttribute, 2> attributes{};
    unsigned count = 0;
    if (overlaps_predecessor_) {
      attributes[count].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
      attributes[count++].value.programmaticStreamSerializationAllowed = 1;
    }
    if (grid.cluster > 1) {
      attributes[count].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
      attributes[count++].value.clusterDim = {1, 1, static_cast<unsigned>(grid.cluster)};
    }
    const CUlaunchConfig config{static_cast<unsigned>(blocks),
                                1,
                                static_cast<unsigned>(grid.cluster),
                                static_cast<unsigned>(grid.threads),
                                1,
                                1,
                                static_cast<unsigned>(grid.shared_bytes),
                                frame.stream,
                                attributes.data(),
                                count};
    void* parameters = use.arguments.data();
    if (frame.chain != nullptr) {
      use.node = frame.chain->add(config, function_->entry, &parameters);
    } else {
      TK_DRIVER(cuLaunchKernelEx, &config, function_->entry, &parameters, nullptr);
    }

    if (frame.port_uses == nullptr || use.pointers.empty()) return;
    if (frame.chain == nullptr) use.node = last_captured_node(frame.stream);
    TK_DRIVER(cuGraphKernelNodeGetParams, use.node, &use.launch);
    frame.port_uses->push_back(std::move(use));
  }

 private:
  /// Fills in the generated `Args`.
  PortUse arguments(const Frame& frame) const {
    PortUse use{};
    for (std::size_t i = 0; i < launch_.pointers.size(); ++i) {
      if (launch_.pointers[i].is_index_fault) {
        use.arguments.push_back(address_of(frame.index_fault));
        continue;
      }
      const Operand& operand = launch_.pointers[i].operand;
      const std::int64_t offset = launch_.pointers[i].pack
                                      ? 0
                                      : operand.offset.at(frame.bindings) * bytes_of(operand.dtype);
      use.arguments.push_back(constants_[i] ? address_of(constants_[i].get()) + offset
                                            : address_of(frame.address(operand)));
      const int port = operand.buffer == kWorkspace ? -1 : frame.plan.buffers[operand.buffer].port;
      if (port >= 0) use.pointers.push_back({i, port, offset});
    }
    const std::size_t width = launch_.wide_numbers ? 8 : 4;
    Ints numbers = map(launch_.numbers, [&](const auto& number) { return number(frame.bindings); });
    numbers.push_back(frame.backwards ? 1 : 0);
    use.arguments.resize(use.arguments.size() + (numbers.size() * width + 7) / 8);
    auto* next = reinterpret_cast<std::byte*>(use.arguments.data() + launch_.pointers.size());
    for (const std::int64_t number : numbers) {
      std::memcpy(next, &number, width);  // Hosts of CUDA are little-endian.
      next += width;
    }
    if (launch_.map) {
      constexpr std::int64_t kAlignmentInWords = 16;
      const CUtensorMap encoded = launch_.map(frame);
      use.arguments.resize(round_up(std::ssize(use.arguments), kAlignmentInWords));
      use.arguments.insert(use.arguments.end(), std::begin(encoded.opaque),
                           std::end(encoded.opaque));
    }
    return use;
  }

  Launch launch_;
  std::shared_ptr<const Function> function_;
  std::vector<Memory> constants_;
  bool overlaps_predecessor_;
};

}  // namespace

std::unique_ptr<Kernel> make_generated_kernel(const Launch& launch, Resources& resources) {
  return std::make_unique<GeneratedKernel>(launch, resources);
}

}  // namespace tensorkiln::cuda
