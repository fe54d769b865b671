#include "ir/dtype.h"

namespace tensorkiln {

std::string_view name_of(DType dtype) { return enum_name(dtype); }

std::size_t size_of(DType dtype) {
  constexpr std::array<std::uint8_t, enum_names(DType{}).size()> kSizes{1, 1, 2, 4, 8, 1, 2,
                                                                        4, 8, 2, 2, 4, 8};
  return kSizes[static_cast<std::size_t>(dtype)];
}

DType dtype_from_dlpack(int code, int bits, int lanes) {
  enum Code { kInt = 0, kUInt = 1, kFloat = 2, kBfloat = 4, kComplex = 5, kBool = 6 };
  const auto code_of = [](DType dtype) {
    if (dtype == DType::boolean) return kBool;
    if (dtype == DType::bfloat16) return kBfloat;
    if (is_float(dtype)) return kFloat;
    return is_signed(dtype) ? kInt : kUInt;
  };
  for (std::size_t i = 0; i < enum_names(DType{}).size(); ++i) {
    const auto dtype = static_cast<DType>(i);
    if (code_of(dtype) == code && bytes_of(dtype) * 8 == bits && lanes == 1) return dtype;
  }
  TK_REQUIRE(InputError, code != kComplex, "tensors of type complex{} are not supported", bits);
  fail<InputError>("tensors of DLPack type {} with {} bits and {} lanes are not supported", code,
                   bits, lanes);
}

Device device_from_dlpack(int type, int index) {
  enum Type { kCpu = 1, kCuda = 2, kPinned = 3, kManaged = 13 };
  if (type == kCpu || type == kPinned) return {};
  TK_REQUIRE(InputError, type == kCuda || type == kManaged,
             "tensors on DLPack device type {} are not supported; use the CPU or CUDA", type);
  return {Device::Kind::cuda, index};
}

std::string to_string(Device device) {
  return device.kind == Device::Kind::cpu ? "cpu" : fmt::format("cuda:{}", device.index);
}

}  // namespace tensorkiln
