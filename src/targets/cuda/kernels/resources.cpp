#include "targets/cuda/kernels/resources.h"

#include "targets/cuda/api/nvrtc.h"

namespace tensorkiln::cuda {

Argument rearrange_constant(Operand& operand, DType dtype, const AxisOrder& order) {
  Argument argument{operand, fmt::format("{} {}", dtype, order),
                    [=](const Tensor& data) { return data.dense(dtype, order); }};
  operand = {dtype, operand.shape, dense_strides(operand.shape, order), 0, operand.buffer};
  return argument;
}

std::shared_ptr<const Function> Resources::function(const std::string& source) {
  auto& entry = slot(functions_, source);
  const std::lock_guard lock(entry.mutex);
  if (entry.value) return entry.value;

  const std::string code = compile_source(source, gpu_.machine().capability, cache_);
  CUmodule module = nullptr;
  TK_DRIVER(cuModuleLoadData, &module, code.data());
  Function function{gpu_.own(module, TK_FUNCTION(driver, cuModuleUnload))};
  TK_DRIVER(cuModuleEnumerateFunctions, &function.entry, 1, module);
  TK_DRIVER(cuFuncLoad, function.entry);
  int fixed_bytes = 0;
  TK_DRIVER(cuFuncGetAttribute, &fixed_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function.entry);
  TK_DRIVER(cuFuncSetAttribute, function.entry, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
            gpu_.machine().shared_bytes - fixed_bytes);
  entry.value = std::make_shared<const Function>(std::move(function));
  return entry.value;
}

void Resources::drop_unused_functions() {
  std::erase_if(functions_, [](const auto& item) { return item.second.value.use_count() <= 1; });
}

Memory Resources::constant(const Argument& argument) {
  const Operand& operand = argument.operand;
  if (!plan_.is_constant(operand)) return nullptr;
  const std::string form = argument.pack
                               ? fmt::format("{} {} {} {}", argument.packing, operand.offset,
                                             operand.shape, operand.strides)
                               : "";
  auto& entry = slot(constants_, fmt::format("{} {}", operand.buffer, form));
  const std::lock_guard lock(entry.mutex);
  Memory memory = entry.value.lock();
  if (!memory) {
    const Tensor data =
        argument.pack ? argument.pack(plan_.constant(operand)) : plan_.buffers[operand.buffer].data;
    entry.value = memory = gpu_.upload(data.data, data.span_bytes());
  }
  return memory;
}

}  // namespace tensorkiln::cuda
