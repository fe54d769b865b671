#include "targets/cuda/codegen/writer.h"

#include <bit>
#include <cmath>

#include "targets/cuda/codegen/generated_kernel.h"

namespace tensorkiln::cuda {
namespace {

int shift_for(std::int64_t divisor) {
  return static_cast<int>(
      std::bit_width(static_cast<std::uint64_t>(std::max<std::int64_t>(divisor, 1) - 1)));
}

/// Granlund and Montgomery's multiplier, for dividends below 2^31.
std::int64_t multiplier_for(std::int64_t divisor) {
  if (divisor < 1 || divisor > INT32_MAX) return 0;
  return (((std::int64_t{1} << shift_for(divisor)) - divisor) << 32) / divisor + 1;
}

}  // namespace

bool needs_wide_indices(const Step& step) {
  constexpr std::int64_t kLimit = std::int64_t{1}
                                  << 30;  // Leaves room for padding and last blocks.
  std::vector<Operand> operands = step.reads();
  operands.push_back(step.output);
  return any_of(operands, [](const Operand& operand) {
    Dim span = 0;
    for (int axis = 0; axis < operand.rank(); ++axis) {
      span = span + (operand.shape[axis] - 1) * operand.strides[axis];
    }
    return span.bounds().max >= kLimit || product(operand.shape).bounds().max >= kLimit;
  });
}

std::string_view type_name(DType dtype) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"bool", "unsigned char", "unsigned short", "unsigned", "unsigned long long", "signed char",
       "short", "int", "long long", "Half", "BFloat", "float", "double"});
  return kNames[static_cast<std::size_t>(dtype)];
}

std::string literal(double number, DType dtype) {
  const Tensor stored = Tensor::scalar(compute_type(dtype), number);
  const std::string text =
      !is_float(dtype) ? fmt::format("{:#x}ULL", *stored.dense(DType::int64).as<std::uint64_t>())
      : std::isfinite(stored.item()) ? fmt::format("{:#}", stored.item())
                                     : fmt::format("__longlong_as_double({:#x}ULL)",
                                                   std::bit_cast<std::uint64_t>(stored.item()));
  return fmt::format("static_cast<{}>({})", type_name(stored.dtype), text);
}

KernelWriter::KernelWriter(const Problem& problem, std::string header)
    : problem_(problem), header_(std::move(header)) {}

std::string KernelWriter::pointer(const Argument& argument, DType dtype) {
  pointers_.push_back(argument);
  return fmt::format("static_cast<{}*>(args.pointer[{}])", type_name(dtype), pointers_.size() - 1);
}

std::string KernelWriter::index_fault() {
  pointers_.push_back({.operand = {}, .is_index_fault = true});
  return fmt::format("static_cast<IndexFault*>(args.pointer[{}])", pointers_.size() - 1);
}

std::string KernelWriter::number(Number value) {
  numbers_.push_back(std::move(value));
  return fmt::format("args.number[{}]", numbers_.size() - 1);
}

std::string KernelWriter::size(const Dim& dim) {
  return dim == 0 || dim == 1 ? dim.text() : opaque_size(dim);
}

std::string KernelWriter::opaque_size(const Dim& dim) {
  return number([dim](const Bindings& bindings) { return dim.at(bindings); });
}

std::string KernelWriter::divisor(const Dim& dim) {
  return dim == 1 ? "Divisor{1, 0, 0}" : opaque_divisor(dim);
}

std::string KernelWriter::opaque_divisor(const Dim& dim) {
  const std::string value = opaque_size(dim);
  const std::string multiplier =
      number([dim](const Bindings& b) { return multiplier_for(dim.at(b)); });
  const std::string shift = number([dim](const Bindings& b) { return shift_for(dim.at(b)); });
  return fmt::format("Divisor{{{}, {}, {}}}", value, multiplier, shift);
}

Part KernelWriter::finish(std::string_view name, const std::string& body, const Grid& grid,
                          int min_blocks) {
  if (numbers_.empty()) opaque_size(0);  // An array may not be empty.
  const bool wide = needs_wide_indices(problem_.step);
  std::string source = fmt::format(
      "using Index = {};\n"
      "#include \"{}\"\n\n"
      "struct Args {{\n  void* pointer[{}];\n  Index number[{}];\n  Index backwards;\n{}}};\n\n"
      "{}"
      "extern \"C\" __global__ void __launch_bounds__({}, {})\n"
      "tensorkiln_{}(const __grid_constant__ Args args) {{\n{}}}\n",
      wide ? "long long" : "int", header_, pointers_.size(), numbers_.size(),
      map_ ? "  TensorMap map;\n" : "", declarations_, grid.threads, min_blocks, name, body);
  const Launch launch{source, std::move(pointers_), std::move(numbers_), std::move(map_), wide,
                      grid};
  return {std::move(source), [launch](Resources& resources, LibraryHandles&) {
            return make_generated_kernel(launch, resources);
          }};
}

}  // namespace tensorkiln::cuda
